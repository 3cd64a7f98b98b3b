//! Kafka and DNS, in cases that the recordings lack.

use heddle_requests::{Conversation, Detail, Side};

use crate::player::{Player, Script, check, client, server};

fn sized(parts: &[&[u8]]) -> Vec<u8> {
    [&(parts.concat().len() as u32).to_be_bytes()[..], &parts.concat()].concat()
}

#[test]
fn an_error_of_any_partition_is_an_error_of_its_request() {
    let script = [
        // Produce, in versions 7 and 9.
        client(sized(&[b"\0\0\0\x07\0\0\0\x01\0\x06secret\xff\xff\0\x01\0\0\0\x09\0\0\0\x01\0\x06orders", b"secret"])),
        server(sized(&[b"\0\0\0\x01\0\0\0\x01\0\x06orders\0\0\0\x02", &[0; 30], b"\0\0\0\x01\0\x06", &[0; 28]])),
        client(sized(&[b"\0\0\0\x09\0\0\0\x02\0\x06secret\0\0\xff\xff\0\0\0\x09\x02\x07orders", b"secret"])),
        server(sized(&[b"\0\0\0\x02\0\x02\x07orders\x03", &[0; 30], b"\x01\0\0", b"\0\0\0\x01\0\x13", &[0; 33]])),
        // Fetch, in version 12.
        client(sized(&[b"\0\x01\0\x0c\0\0\0\x03\xff\xff\0", &[0; 25], b"\x02\x07orders"])),
        server(sized(&[
            b"\0\0\0\x03\0",
            &[0; 10],
            b"\x02\x07orders\x03",
            &[0; 35],
            b"\x07secret\0",
            b"\0\0\0\x01\0\x01",
        ])),
    ];
    let produce = "Produce orders ×2 NOT_ENOUGH_REPLICAS!1 NOT_LEADER_OR_FOLLOWER!1";
    check(&script, &format!("kafka | Fetch orders ×1 OFFSET_OUT_OF_RANGE!1 untimed=1 | {produce}"));
}

fn dns(id: u8, flags: [u8; 2], kind: u8) -> Vec<u8> {
    [&[0, id][..], &flags, b"\0\x01\0\0\0\0\0\0\x06secret\0\0", &[kind, 0, 1]].concat()
}

fn lookups() -> Script {
    vec![
        client(dns(1, [1, 0], 1)),
        client(dns(2, [1, 0], 28)),
        client(dns(3, [1, 0], 33)),
        client(dns(3, [1, 0], 33)),
        server(dns(2, [0x81, 0x83], 28)),
        server(dns(1, [0x81, 0x82], 1)),
        server(dns(9, [0x81, 0x80], 1)),
    ]
}

#[test]
fn dns_datagrams_are_paired_by_id() {
    let mut player = Player::with(Detail::Routes, Conversation::udp());
    let figures = player.play(&lookups()).expire_after(6).take().to_string();
    assert_eq!(figures, "dns | A ×1 SERVFAIL!1 | AAAA ×1 NXDOMAIN=1 | SRV ×1 unanswered=1");
    let figures = player.play(&lookups()).drop_segment().expire_after(6).take().to_string();
    assert_eq!(figures, "dns | A ×1 SERVFAIL!1 | AAAA ×1 NXDOMAIN=1 | SRV ×1 untimed=1 | unknown=1");
    let mut player = Player::with(Detail::Routes, Conversation::udp());
    assert_eq!(player.play(&[client("orders.created:1|c"), server("orders.created:1|c")]).finish(), "");
}

#[test]
fn fuzz_dns_datagrams() {
    let seeds: Vec<_> = lookups().into_iter().map(|(_, bytes)| bytes).collect();
    let mut player = Player::with(Detail::Routes, Conversation::udp());
    heddle_fuzz::bytes(&seeds, 5000, |bytes| {
        player.segment(Side::Client, bytes, 512).segment(Side::Server, bytes, 512).expire_after(1).take();
    });
}
