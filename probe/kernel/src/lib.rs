//! What the probe reads from the kernel: the host, its processes and their connections.
