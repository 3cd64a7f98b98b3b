// The way of payloads to user space, and the sampling that keeps them within a budget. They have a ring of their own,
// so that they never displace the events of connections. src/requests/ reads them.

enum { WAKE_STEP_BYTES = SEGMENT_RING_BYTES / 8, PIECE_BYTES = 16384 };
// A group that has copied this much in one epoch while the ring was over half full is sampled much more thinly.
// What it copied before does not count, since large bodies are no longer copied by then.
enum { HEAVY_BYTES = 64 << 10, CROWDED_WEIGHT = 16 };
// The ring's last quarter is kept for the other groups. While that is in use, a group stays heavy for so many epochs.
enum { NEARLY_FULL_BYTES = SEGMENT_RING_BYTES / 4 * 3, HEAVY_EPOCHS = 512 };
// A segment that is no larger is always copied whole.
enum { SMALL_BYTES = 2048 };

const volatile u8 reads_requests = 0;

struct {
    int (*type)[MAP_RING];
    int (*max_entries)[SEGMENT_RING_BYTES];
} segments SECTION(".maps");

struct weights {
    struct weight by_group[GROUPS];
};
struct loads {
    struct load by_group[GROUPS];
};
MAP(weights, MAP_ARRAY, u32, struct weights, 1);
MAP(loads, MAP_ARRAY, u32, struct loads, 1);
// The addresses of this host's containers. Their requests are read as they leave, so not again as they arrive.
SPARSE_MAP(own_clients, Address, u8, 4096);

// Sockets are sampled by group: those of one network namespace that have the same server.
INLINE u16 group_of(struct socket_id *id, int serves) {
    u32 *address = (u32 *)(serves ? id->local : id->remote), port = serves ? id->local_port : id->remote_port;
    return mix(mix(mix(id->network, port << 1 | !!serves), address[3]), address[2]) & (GROUPS - 1);
}

INLINE u32 bounded_group(u32 group) {
    asm volatile("" : "+r"(group));
    return group & (GROUPS - 1);
}

INLINE struct weight *weight_of(u32 group) {
    u32 first = 0;
    struct weights *all = map_lookup(&weights, &first);
    return all ? &all->by_group[bounded_group(group)] : 0;
}

INLINE struct load *load_of(u32 group) {
    u32 first = 0;
    struct loads *all = map_lookup(&loads, &first);
    return all ? &all->by_group[bounded_group(group)] : 0;
}

INLINE int is_crowded(void) {
    return ring_query(&segments, RING_UNREAD_BYTES) > SEGMENT_RING_BYTES / 2;
}

// Whether a group's `bytes` still count, with so much of the ring unread.
INLINE int is_current(struct load *load, u32 epoch, u64 unread) {
    int stays_heavy = unread > NEARLY_FULL_BYTES && load->bytes > HEAVY_BYTES && epoch - load->epoch < HEAVY_EPOCHS;
    return load->epoch == epoch || stays_heavy;
}

// For how many sockets this one stands in the present epoch, or 0 if it is not read. Each takes its turn.
INLINE u32 sample(u32 group, u32 hash, u64 now_ns) {
    struct weight *set = weight_of(group);
    struct load *load = load_of(group);
    if (!set || !load) return 0;
    u32 epoch = now_ns >> EPOCH_SHIFT, weight = set->now ? set->now : 1;
    u64 unread = load->bytes > HEAVY_BYTES ? ring_query(&segments, RING_UNREAD_BYTES) : 0;
    int is_heavy = unread > SEGMENT_RING_BYTES / 2 && is_current(load, epoch, unread);
    int is_thinned = is_heavy && weight == 1, is_shut_out = is_heavy && unread > NEARLY_FULL_BYTES;
    if (is_thinned) weight = CROWDED_WEIGHT;
    int has_turn = ((hash >> 8) + epoch) % weight == 0;
    if (has_turn && !is_shut_out) return weight;
    // The ring may have room again before any socket has had its turn, and then nothing stands for this one.
    if (is_thinned || has_turn) __sync_fetch_and_add(&load->lost, 1);
    return 0;
}

INLINE int has_own_client(struct socket_id *id) {
    u32 *client = (u32 *)id->remote;
    int is_ipv4 = !client[0] && !client[1] && client[2] == HOST_ORDER_32(0xffff);
    if (is_ipv4 && id->remote[12] == 127) return 1;
    return is_same_address(id->remote, id->local) || map_lookup(&own_clients, id->remote);
}

INLINE struct segment *reserve(struct segment *head, const u32 room) {
    struct segment *record = ring_reserve(&segments, sizeof *record + room, 0);
    if (record) {
        *record = *head;
        return record;
    }
    struct load *load = load_of(head->group);
    if (load) {
        __sync_fetch_and_add(&load->lost, 1);
        load->dropped_ns = boot_ns();
    }
    return 0;
}

// User space reads at its own pace, and is woken only as the ring fills.
INLINE void submit(struct segment *record, const u32 room) {
    u32 size = RING_HEADER_BYTES + sizeof *record + room, epoch = record->at_ns >> EPOCH_SHIFT;
    u64 unread = ring_query(&segments, RING_UNREAD_BYTES);
    struct load *load = unread > SEGMENT_RING_BYTES / 2 ? load_of(record->group) : 0;
    if (load) {
        // The rest of a large segment that has just filled the ring counts for no more than a later one would.
        load->bytes = (room > SMALL_BYTES ? SMALL_BYTES : size) + (is_current(load, epoch, unread) ? load->bytes : 0);
        load->epoch = epoch;
    }
    int wakes = unread >= WAKE_STEP_BYTES && (unread & (WAKE_STEP_BYTES - 1)) < size;
    ring_submit(record, wakes ? RING_WAKE : RING_DO_NOT_WAKE);
}

INLINE void copy_into(struct __sk_buff *packet, struct segment *head, u32 offset, u64 length, const u32 room) {
    struct segment *record = reserve(head, room);
    if (!record) return;
    // Keeps the compiler from dropping the test that the verifier needs to see.
    length -= 1;
    asm volatile("" : "+r"(length));
    record->copied = length < room && load_bytes(packet, offset, record + 1, length + 1) == 0 ? length + 1 : 0;
    submit(record, room);
}

// Reports up to PIECE_BYTES of a packet. The room in a ring must be a constant, so there are several sizes.
FUNCTION int copy_piece(struct __sk_buff *packet, struct segment *head, u32 offset, u32 length) {
    if (length <= 96) copy_into(packet, head, offset, length, 96);
    else if (length <= 256) copy_into(packet, head, offset, length, 256);
    else if (length <= 512) copy_into(packet, head, offset, length, 512);
    else if (length <= 1024) copy_into(packet, head, offset, length, 1024);
    else if (length <= 2048) copy_into(packet, head, offset, length, 2048);
    else if (length <= 6144) copy_into(packet, head, offset, length, 6144);
    else copy_into(packet, head, offset, length, PIECE_BYTES);
    return 0;
}

// One question, of the standard kind, with a likely number of answers.
INLINE int looks_like_dns(u8 *header) {
    return !(header[2] & 0x78) && !(header[3] & 0x40) && !header[4] && header[5] == 1 && !(header[6] | header[8] | header[10]);
}

// Reports a datagram if it is DNS, on any port. Sampling goes by its ID, so that a query and its answer go together.
INLINE void read_datagram(struct __sk_buff *packet, struct event *exchange, u32 offset, const int leaving) {
    u8 header[12];
    if (!reads_requests || load_bytes(packet, offset, header, sizeof header) || !looks_like_dns(header)) return;
    int is_answer = header[2] >> 7, serves = is_answer == leaving;
    if (serves && has_own_client(&exchange->socket)) return;
    struct segment head = {.kind = DATAGRAM, .flags = leaving ? LEAVING : 0, .socket = exchange->socket};
    head.group = group_of(&exchange->socket, serves);
    struct weight *set = weight_of(head.group);
    if (!set) return;
    u32 hash = mix(mix(head.socket.local_port, head.socket.remote_port), header[0] << 8 | header[1]) >> 8;
    u32 weight = set->now ? set->now : 1, earlier = set->earlier ? set->earlier : 1;
    // The query may have been taken under the earlier weight.
    if (hash % weight && (!is_answer || hash % earlier)) return;
    head.weight = weight;
    head.at_ns = boot_ns();
    head.length = packet->len - offset;
    copy_piece(packet, &head, offset, head.length < 512 ? head.length : 512);
}
