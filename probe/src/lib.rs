//! The probe: reads runtimes, the kubelet and the API server.
