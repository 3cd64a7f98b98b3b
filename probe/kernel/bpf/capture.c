// Reports TCP state changes and activity, UDP exchanges and DNS answers. It only reads: the packet programs
// always let a packet pass. src/ebpf/event.rs decodes what is written here.

#include "kernel.h"

// The kernel lends its memory-reading helpers only to programs under a GPL-compatible licence, so
// the files in this folder may also be used under the MIT licence or the GPL, version 2.
char licence[] SECTION("license") = "Dual MIT/GPL";

#define SECOND 1000000000ull

enum kind { CONNECTING, CONNECTED, REFUSED, UNANSWERED, ACCEPTED, CLOSED, LISTENING, UNLISTENED, DATAGRAMS, ANSWER, CGROUP };
// Of DATAGRAMS: the peer began it; conntrack says who began it; the socket chose its own port; more
// packets may pass without an event.
enum { INBOUND = 1, CERTAIN = 2, BOUND = 4, BUSY = 8 };

struct socket_id {
    u32 network;
    u16 local_port, remote_port;
    u8 local[16], remote[16];
};

struct owner {
    u64 start_ns, cgroup;
    // In the probe's PID namespace; 0 if there is no owner.
    u64 pid;
    char name[16];
};

struct event {
    u8 kind, flags;
    // Of the bytes that follow an ANSWER.
    u16 length;
    u32 inode;
    u64 at_ns, began_ns;
    struct socket_id socket;
    struct owner owner;
    u64 sent, received;
    u32 rtt_us, retransmits;
};

enum { SHORT_ANSWER = 256, LONG_ANSWER = 1280, CGROUP_DEPTH = 8, CGROUP_NAME = 160, EAGER_PACKETS = 4 };

struct attempt {
    struct owner owner;
    u64 began_ns;
};

struct exchange {
    // As last reported, but for `at_ns`, `sent` and `received`, which are current.
    struct event event;
    u64 cookie, packets, reported_ns;
};

const volatile u32 pid_namespace = 0;

struct {
    int (*type)[MAP_RING];
    int (*max_entries)[4 << 20];
} events SECTION(".maps");
MAP(lost, MAP_ARRAY, u32, u64, 1);
// By socket address: connects that user space has not yet heard the end of.
struct {
    int (*type)[MAP_HASH];
    int (*max_entries)[16384];
    int (*map_flags)[NO_PREALLOCATION];
    u64 *key;
    struct attempt *value;
} attempts SECTION(".maps");
MAP(exchanges, MAP_LRU_HASH, struct socket_id, struct exchange, 8192);
// When each cgroup's path was last reported.
MAP(cgroups, MAP_LRU_HASH, u64, u64, 2048);
// Until when to ignore each network namespace that belongs to another host on this kernel.
MAP(foreign, MAP_LRU_HASH, u32, u64, 1024);
// See src/ebpf/activity.rs.
struct stamps {
    u8 by_ports[1 << 16];
};
MAP(stamps, MAP_ARRAY, u32, struct stamps, 1);
MAP(period, MAP_ARRAY, u32, u8, 1);

INLINE void note_activity(u32 local_port, u32 remote_port) {
    u32 first = 0;
    struct stamps *all = map_lookup(&stamps, &first);
    u8 *now = map_lookup(&period, &first);
    if (!all || !now) return;
    u8 *stamp = &all->by_ports[((local_port * 40503) ^ remote_port) & 0xffff];
    // Writing at every packet would make the processors fight over the cache line.
    if (*stamp != *now) *stamp = *now;
}

INLINE void count_loss(void) {
    u32 first = 0;
    u64 *count = map_lookup(&lost, &first);
    if (count) __sync_fetch_and_add(count, 1);
}

// Only the first event after a reading wakes user space, which then pauses between readings.
INLINE int report(struct event *event) {
    if (ring_output(&events, event, sizeof *event, 0) == 0) return 1;
    count_loss();
    return 0;
}

// The cgroup in a v1 hierarchy if the host uses those, and otherwise in the unified one.
INLINE struct cgroup *cgroup_of(struct css_set *set) {
    if (__builtin_preserve_enum_value(*(enum cgroup_subsys_id *)pids_cgrp_id, 0)) {
        u64 index = __builtin_preserve_enum_value(*(enum cgroup_subsys_id *)pids_cgrp_id, 1);
        struct cgroup_subsys_state *state;
        read_kernel(&state, sizeof state, (char *)&set->subsys + index * sizeof state);
        struct cgroup *cgroup = READ(state->cgroup);
        struct cgroup_root *root = READ(cgroup->root);
        if (READ(root->hierarchy_id)) return cgroup;
    }
    return READ(set->dfl_cgrp);
}

// By the time user space looks, the process and its cgroup may both be gone, so the path goes ahead.
INLINE void report_cgroup(struct cgroup *cgroup, u64 id, struct task_struct *init) {
    u64 now = boot_ns(), *reported = map_lookup(&cgroups, &id);
    if (reported && now - *reported < 60 * SECOND) return;
    struct event *event = ring_reserve(&events, sizeof *event + CGROUP_DEPTH * CGROUP_NAME, 0);
    if (!event) return;
    event->kind = CGROUP;
    event->owner.cgroup = id;

    struct nsproxy *namespaces = READ(init->nsproxy);
    struct cgroup_namespace *namespace = READ(namespaces->cgroup_ns);
    struct cgroup *top = cgroup_of(READ(namespace->root_cset));
#pragma unroll
    for (int level = 0; level < CGROUP_DEPTH; level++) {
        if (cgroup == top) cgroup = 0;
        struct kernfs_node *node = READ(cgroup->kn);
        read_kernel_string((char *)(event + 1) + level * CGROUP_NAME, CGROUP_NAME, READ(node->name));
        struct cgroup_subsys_state *parent = READ(cgroup->self.parent);
        cgroup = READ(parent->cgroup);
    }
    ring_submit(event, 0);
    map_update(&cgroups, &id, &now, 0);
}

// Describes the running process, if it is in the probe's PID namespace or one below it.
INLINE int read_owner(struct owner *owner) {
    struct task_struct *thread = current_task(), *task = READ(thread->group_leader);
    struct pid *pid = READ(task->thread_pid);
    u32 depth = READ(pid->level);
    struct upid number = {};
    int found = 0;
    for (u32 level = 0; level < 8 && level <= depth && !found; level++) {
        read_kernel(&number, sizeof number, (char *)&pid->numbers + level * sizeof number);
        found = READ(number.ns->ns.inum) == pid_namespace;
    }
    if (!found) return 0;

    owner->pid = number.nr;
    owner->start_ns = READ(task->start_boottime);
    read_kernel(owner->name, sizeof owner->name, &task->comm);
    struct cgroup *cgroup = cgroup_of(READ(thread->cgroups));
    struct kernfs_node *node = READ(cgroup->kn);
    owner->cgroup = READ(node->id);
    report_cgroup(cgroup, owner->cgroup, READ(number.ns->child_reaper));
    return 1;
}

INLINE u32 network_of(struct sock *sk) {
    struct net *net = READ(sk->__sk_common.skc_net.net);
    return READ(net->ns.inum);
}

INLINE void mark_ipv4(struct socket_id *id) {
    id->local[10] = id->local[11] = id->remote[10] = id->remote[11] = 0xff;
}

// A tracepoint's socket can be read in place, which is far quicker. Its larger types cannot.
INLINE void read_tcp(struct sock *sk, struct event *event) {
    struct socket_id *id = &event->socket;
    id->local_port = HOST_ORDER(READ(((struct inet_sock *)sk)->inet_sport));
    id->remote_port = HOST_ORDER(sk->__sk_common.skc_dport);
    if (sk->__sk_common.skc_family == AF_INET) {
        mark_ipv4(id);
        *(u32 *)(id->local + 12) = sk->__sk_common.skc_rcv_saddr;
        *(u32 *)(id->remote + 12) = sk->__sk_common.skc_daddr;
    } else if (EXISTS(sk->__sk_common.skc_v6_daddr)) {
        read_kernel(id->local, 16, &sk->__sk_common.skc_v6_rcv_saddr);
        read_kernel(id->remote, 16, &sk->__sk_common.skc_v6_daddr);
    }
    event->at_ns = boot_ns();
    if (event->kind != CLOSED) return;

    struct tcp_sock *tcp = (void *)sk;
    u64 sent = READ(tcp->bytes_sent), again = READ(tcp->bytes_retrans), received = READ(tcp->bytes_received);
    event->sent = sent > again ? sent - again : 0;
    // The peer's FIN is counted as a byte.
    event->received = received && sk->__sk_common.skc_flags & SOCK_DONE ? received - 1 : received;
    event->rtt_us = READ(tcp->srtt_us) >> 3;
    event->retransmits = READ(tcp->total_retrans);
}

SECTION("tp_btf/inet_sock_set_state")
int on_state(u64 *arguments) {
    struct sock *sk = (void *)arguments[0];
    u64 key = arguments[0];
    int from = arguments[1], to = arguments[2];
    if (from == to || (to != SYN_SENT && to != ESTABLISHED && to != LISTEN && to != CLOSE)) return 0;
    if (sk->sk_protocol != IPPROTO_TCP) return 0;

    struct event event = {.socket.network = sk->__sk_common.skc_net.net->ns.inum};
    if (to == SYN_SENT || to == LISTEN) {
        // Only these two changes happen in the context of the socket's process.
        if (!read_owner(&event.owner)) {
            map_delete(&attempts, &key);
            return 0;
        }
        if (map_lookup(&foreign, &event.socket.network)) map_delete(&foreign, &event.socket.network);
    }
    if (to == SYN_SENT) {
        struct attempt attempt = {event.owner, boot_ns()};
        if (map_update(&attempts, &key, &attempt, 0)) count_loss();
        return 0;
    }

    struct attempt *attempt = map_lookup(&attempts, &key);
    if (attempt && from != SYN_RECV && from != LISTEN && to != LISTEN) {
        event.owner = attempt->owner;
        event.began_ns = attempt->began_ns;
    } else {
        u64 *ignored_until = map_lookup(&foreign, &event.socket.network);
        if (from == SYN_SENT || (ignored_until && boot_ns() < *ignored_until)) return 0;
    }

    if (to == LISTEN || from == LISTEN) {
        struct socket *socket = READ(sk->sk_socket);
        struct file *file = READ(socket->file);
        struct inode *inode = READ(file->f_inode);
        event.inode = READ(inode->i_ino);
        event.kind = to == LISTEN ? LISTENING : UNLISTENED;
    } else if (to == ESTABLISHED) {
        event.kind = from == SYN_SENT ? CONNECTED : ACCEPTED;
    } else if (from == SYN_SENT) {
        event.kind = sk->sk_err == ECONNREFUSED ? REFUSED : UNANSWERED;
    } else {
        event.kind = CLOSED;
    }
    read_tcp(sk, &event);
    // If CONNECTED is lost the attempt stays, and CLOSED then names the owner.
    int unreported = event.socket.local_port && !report(&event) && event.kind == CONNECTED;
    if (attempt && !unreported) map_delete(&attempts, &key);
    return 0;
}

// Conntrack forgets an unanswered connect before the socket gives up, so its NAT is looked up now.
// A socket that gets no answer has no arriving packet to mark it as active, either.
SECTION("tp_btf/tcp_retransmit_skb")
int on_retransmit(u64 *arguments) {
    struct sock *sk = (void *)arguments[0];
    u64 key = arguments[0];
    note_activity(sk->__sk_common.skc_num, HOST_ORDER(sk->__sk_common.skc_dport));
    if (sk->__sk_common.skc_state != SYN_SENT) return 0;
    struct attempt *attempt = map_lookup(&attempts, &key);
    if (!attempt) return 0;
    struct event event = {.kind = CONNECTING, .began_ns = attempt->began_ns, .owner = attempt->owner};
    event.socket.network = network_of(sk);
    read_tcp(sk, &event);
    report(&event);
    return 0;
}

// Every packet of the host pays for this, so it calls no helper.
INLINE int is_udp(struct __sk_buff *packet) {
    u8 *header = (u8 *)(long)packet->data;
    if (header + 10 > (u8 *)(long)packet->data_end) return 0;
    u8 ipv4_protocol = header[9], ipv6_protocol = header[6];
    asm volatile("" : "+r"(ipv4_protocol), "+r"(ipv6_protocol));
    return (header[0] >> 4 == 4 ? ipv4_protocol : ipv6_protocol) == IPPROTO_UDP;
}

// Reads a UDP packet's ends, and gives the offset of its payload; 0 if it is cut short.
INLINE u32 read_udp(struct __sk_buff *packet, struct socket_id *id, int leaving, int *ipv4) {
    u8 header[1];
    if (load_bytes(packet, 0, header, sizeof header)) return 0;
    *ipv4 = header[0] >> 4 == 4;

    u8 *source = leaving ? id->local : id->remote, *destination = leaving ? id->remote : id->local;
    u32 offset = 40;
    if (*ipv4) {
        offset = (header[0] & 15) * 4;
        mark_ipv4(id);
        load_bytes(packet, 12, source + 12, 4);
        load_bytes(packet, 16, destination + 12, 4);
    } else {
        load_bytes(packet, 8, source, 16);
        load_bytes(packet, 24, destination, 16);
    }
    u16 ports[4];
    if (load_bytes(packet, offset, ports, sizeof ports)) return 0;
    id->local_port = HOST_ORDER(ports[!leaving]);
    id->remote_port = HOST_ORDER(ports[leaving]);
    return offset + sizeof ports;
}

// A leaving packet has been through its namespace's NAT. Its conntrack entry has the ends as the
// socket gave them, and knows who spoke first.
INLINE void undo_nat(struct sk_buff *skb, struct event *event, int ipv4) {
    struct nf_conn *entry = 0;
    if (!EXISTS(skb->_nfct) || !EXISTS(entry->tuplehash)) return;
    unsigned long tagged = READ(skb->_nfct);
    entry = (void *)(tagged & ~7ul);
    if (!entry) return;

    struct nf_conntrack_tuple tuple;
    event->flags = CERTAIN;
    if ((tagged & 7) >= IP_CT_IS_REPLY) {
        event->flags |= INBOUND;
        read_kernel(&tuple, sizeof tuple, &entry->tuplehash[1].tuple);
    } else {
        read_kernel(&tuple, sizeof tuple, &entry->tuplehash[0].tuple);
    }
    struct socket_id *id = &event->socket;
    id->local_port = HOST_ORDER(tuple.source_port);
    id->remote_port = HOST_ORDER(tuple.destination_port);
    if (ipv4) {
        __builtin_memcpy(id->local + 12, tuple.source, 4);
        __builtin_memcpy(id->remote + 12, tuple.destination, 4);
    } else {
        __builtin_memcpy(id->local, tuple.source, 16);
        __builtin_memcpy(id->remote, tuple.destination, 16);
    }
}

INLINE void report_answer(struct __sk_buff *packet, struct event *exchange, u32 offset, u64 length, const u32 room) {
    struct event *event = ring_reserve(&events, sizeof *event + room, 0);
    if (!event) return count_loss();
    *event = *exchange;
    event->kind = ANSWER;
    // Keeps the compiler from dropping the test that the verifier needs to see.
    length -= 1;
    asm volatile("" : "+r"(length));
    event->length = length < room && load_bytes(packet, offset, event + 1, length + 1) == 0 ? length + 1 : 0;
    ring_submit(event, 0);
}

INLINE void on_datagram(struct __sk_buff *packet, const int leaving) {
    struct exchange fresh = {.event = {.kind = DATAGRAMS, .flags = leaving ? 0 : INBOUND}};
    struct socket_id *id = &fresh.event.socket;
    int ipv4;
    u32 offset = read_udp(packet, id, leaving, &ipv4);
    if (!offset) return;
    // The context is the kernel's own sk_buff, behind a narrower type.
    struct sk_buff *skb = (void *)packet;
    struct sock *sk = READ(skb->sk);
    if (READ(sk->sk_protocol) != IPPROTO_UDP) return;
    id->network = network_of(sk);
    if (leaving) undo_nat(skb, &fresh.event, ipv4);

    u64 now = boot_ns();
    fresh.cookie = socket_cookie(packet);
    struct exchange *exchange = map_lookup(&exchanges, id);
    // The idle times match those in src/connections.rs.
    u64 idle = id->remote_port == 53 || id->local_port == 53 ? 5 * SECOND : 30 * SECOND;
    if (!exchange || exchange->cookie != fresh.cookie || now > exchange->event.at_ns + idle) {
        fresh.event.began_ns = fresh.event.at_ns = now;
        if (EXISTS(sk->sk_userlocks)) {
            // It was a bit field in older kernels.
            u64 bits = 0;
            read_kernel(&bits, __builtin_preserve_field_info(sk->sk_userlocks, 1) & 15,
                        (char *)sk + __builtin_preserve_field_info(sk->sk_userlocks, 0));
            bits <<= __builtin_preserve_field_info(sk->sk_userlocks, 4);
            bits >>= __builtin_preserve_field_info(sk->sk_userlocks, 5);
            if (bits & SOCK_BINDPORT_LOCK) fresh.event.flags |= BOUND;
        }
        if (leaving) read_owner(&fresh.event.owner);
        map_update(&exchanges, id, &fresh, 0);
        exchange = map_lookup(&exchanges, id);
        if (!exchange) return count_loss();
    }

    u64 length = packet->len - offset;
    __sync_fetch_and_add(leaving ? &exchange->event.sent : &exchange->event.received, length);
    exchange->event.at_ns = now;
    if (++exchange->packets >= EAGER_PACKETS) exchange->event.flags |= BUSY;
    if (exchange->packets <= EAGER_PACKETS || now > exchange->reported_ns + SECOND) {
        exchange->reported_ns = now;
        report(&exchange->event);
    }
    if (!leaving && id->remote_port == 53 && exchange->event.owner.pid) {
        if (length <= SHORT_ANSWER) report_answer(packet, &exchange->event, offset, length, SHORT_ANSWER);
        else report_answer(packet, &exchange->event, offset, length, LONG_ANSWER);
    }
}

enum { PASS = 1 };

SECTION("cgroup_skb/egress")
int on_egress(struct __sk_buff *packet) {
    if (is_udp(packet)) on_datagram(packet, 1);
    return PASS;
}

SECTION("cgroup_skb/ingress")
int on_ingress(struct __sk_buff *packet) {
    // Whichever way data goes, a packet arrives: the data, or its acknowledgement.
    if (is_udp(packet)) on_datagram(packet, 0);
    else note_activity(packet->local_port, HOST_ORDER_32(packet->remote_port));
    return PASS;
}
