// What the eBPF programs and the probe exchange. `event.rs` makes Rust of this file, and `build.rs` makes a C header
// whose assertions compare each offset with Rust's. No structure may have padding.

constants! {
    // Values of `Event::kind`.
    CONNECTING: u8 = 0;
    CONNECTED: u8 = 1;
    REFUSED: u8 = 2;
    UNANSWERED: u8 = 3;
    ACCEPTED: u8 = 4;
    CLOSED: u8 = 5;
    LISTENING: u8 = 6;
    UNLISTENED: u8 = 7;
    DATAGRAMS: u8 = 8;
    // A DNS message over UDP follows the event.
    ANSWER: u8 = 9;
    // The names of a cgroup and its parents follow.
    CGROUP: u8 = 10;
    // A segment from a DNS server over TCP follows.
    ANSWER_SEGMENT: u8 = 11;
    // The first bytes that a client sent follow.
    GREETING: u8 = 12;
    // A process has read from an accepted connection for the first time.
    FIRST_READ: u8 = 13;

    // The most routes whose connections the kernel counts.
    COUNTED_ROUTES: u32 = 128;

    // Bits of `Event::flags`, for DATAGRAMS. The peer began the exchange.
    INBOUND: u8 = 1;
    // Conntrack, or the port of DNS, says who began it.
    CERTAIN: u8 = 2;
    // The socket chose its own port.
    BOUND: u8 = 4;
    // More packets may pass without an event.
    BUSY: u8 = 8;
    // A late reply has taken up an exchange that was counted before.
    RESUMED: u8 = 16;

    CGROUP_NAME_BYTES: usize = 160;
    // How long a UDP socket and its peer may be silent and still be one exchange.
    IDLE_SECONDS: u64 = 30;
    DNS_IDLE_SECONDS: u64 = 5;
    DNS_PORT: u32 = 53;
    // The stamp of a socket is at `(local_port * STAMP_FACTOR ^ remote_port) % STAMPS`.
    STAMP_FACTOR: u32 = 40_503;
    STAMPS: usize = 65_536;
    // In the map `next_samples`: report the first read of every connection.
    EVERY_CONNECTION: u64 = 0;

    // Values of `Segment::kind`. The start of a TCP payload follows, or all of it.
    DATA: u8 = 0;
    // The start of a UDP payload follows.
    DATAGRAM: u8 = 1;
    // A `Turn` follows.
    TURN: u8 = 2;
    // Sampling leaves the socket out from now on.
    PAUSE: u8 = 3;

    // Bits of `Segment::flags`. The socket sent it.
    LEAVING: u8 = 1;
    // Nothing came before it on its connection.
    FIRST: u8 = 2;
    // It came with the end of the handshake, so before the event ACCEPTED.
    EARLY: u8 = 4;

    // What is reported of a TCP socket.
    WANT_BYTES: u8 = 1;
    WANT_HEADS: u8 = 2;
    WANT_TURNS: u8 = 3;
    WANT_NOTHING: u8 = 4;

    SEGMENT_RING_BYTES: u32 = 2_097_152;
    ORDERS: u32 = 4096;
    GROUPS: usize = 1024;
    // A sampled socket is read for an epoch at a time, of 2^27 ns.
    EPOCH_SHIFT: u32 = 27;
}

structures! {
    // IPv4 addresses are mapped into IPv6, and ports are in the host's byte order.
    SocketId as socket_id {
        network: u32,
        local_port: u16,
        remote_port: u16,
        local: Address,
        remote: Address,
    }

    Port as port {
        network: u32,
        number: u32,
    }

    Owner as owner {
        start_ns: u64,
        cgroup: u64,
        // In the probe's PID namespace; 0 if there is no owner.
        pid: u64,
        name: Name,
    }

    // What a program passed to `connect` or `sendto`. Port 0 means that this is not known.
    Dialled as dialled {
        address: Address,
        port: u64,
    }

    Event as event {
        kind: u8,
        flags: u8,
        // Of the bytes that follow.
        length: u16,
        // A listener's inode, a segment's sequence number, or a client's process as the kernel numbers it.
        serial: u32,
        at_ns: u64,
        began_ns: u64,
        socket: SocketId,
        owner: Owner,
        dialled: Dialled,
        sent: u64,
        received: u64,
        rtt_us: u32,
        retransmits: u32,
    }

    Exchange as exchange {
        // As last reported, but for `at_ns`, `sent` and `received`, which are current.
        event: Event,
        cookie: u64,
        packets: u64,
        reported_ns: u64,
    }

    // The connections of one client to one server, at one of the two. The client's port is 0.
    Route as route {
        socket: SocketId,
        // The client's process as the kernel numbers it, or at the server 0.
        process: u32,
    }

    CountedRoute as counted_route {
        owner: Owner,
        // In the map `repeats`.
        place: u64,
    }

    // The sums of a route's connections that have closed.
    Repeats as repeats {
        connections: u64,
        sent: u64,
        received: u64,
        retransmits: u64,
        // Of the latest.
        rtt_us: u64,
        last_ns: u64,
    }

    Uncounted as uncounted {
        began_ns: u64,
        at_ns: u64,
        place: u64,
    }

    Segment as segment {
        kind: u8,
        flags: u8,
        // The WANT_ value that is in force.
        wanted: u8,
        unused: u8,
        group: u16,
        // For how many sockets this one stands.
        weight: u16,
        sequence: u32,
        // Of the whole payload, and of the part that follows.
        length: u32,
        copied: u64,
        at_ns: u64,
        socket: SocketId,
    }

    // What came before a server's first segment: the client's burst, and the server's before that.
    Turn as turn {
        asked_from_ns: u64,
        asked_until_ns: u64,
        earlier_from_ns: u64,
        earlier_until_ns: u64,
        client_writes: u32,
        earlier_writes: u32,
    }

    // One in how many of a group's sockets is read; 0 is 1.
    Weight as weight {
        now: u16,
        earlier: u16,
    }

    // What a group has put into the ring in its latest epoch, and how many records have found no room.
    Load as load {
        epoch: u32,
        bytes: u32,
        lost: u64,
        // When the latest found the ring full.
        dropped_ns: u64,
    }
}
