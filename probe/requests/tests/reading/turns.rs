//! Response times where requests cannot be read.

use heddle_requests::{Side, Turn, Wanted};

use crate::http::exchange;
use crate::player::{MS, Player, client, server};
use crate::recorded::recording;

fn record(length: u16) -> Vec<u8> {
    [&[23, 3, 3][..], &length.to_be_bytes(), &vec![0xaa; length.into()]].concat()
}

/// Has the kernel report a turn of 10 ms, after the client has written so often, 5 ms apart.
fn report(player: &mut Player, client_writes: u32) -> &mut Player {
    let asked_from_ns = player.wait(1).now_ns;
    let asked_until_ns = player.wait(5 * u64::from(client_writes - 1)).now_ns;
    let turn =
        Turn { asked_from_ns, asked_until_ns, answered_ns: asked_until_ns + 10 * MS, client_writes, ..Turn::default() };
    player.wait(10).act(|conversation, sink| conversation.turn(turn, sink))
}

fn unknown() -> Player {
    let mut player = Player::new(true);
    player.play(&[client([0xfa; 40])]);
    player
}

#[test]
fn an_unknown_protocol_has_response_times_and_no_name() {
    let mut player = unknown();
    assert!(player.conversation.is_unknown() && player.conversation.wanted() == Wanted::Turns);
    player.wait(9).play(&[server([0xfb; 40])]);
    let figures = report(&mut player, 1).take();
    assert_eq!((figures.to_string().as_str(), figures.median_ms().round()), ("turns=2", 10.0));
}

#[test]
fn turns_from_while_a_protocol_seemed_possible_count_once_none_is() {
    let echo = [client("hello"), server("hello")];
    for (from_start, turns) in [(true, 1), (false, 1), (true, 20), (false, 20)] {
        let mut player = Player::new(from_start);
        (0..turns).for_each(|_| _ = player.play(&echo));
        assert_eq!(player.finish(), format!("turns={turns}"));
    }
}

#[test]
fn turns_do_not_count_where_requests_may_be_read() {
    let mut player = Player::new(true);
    report(&mut player, 1).play(&exchange("/"));
    assert_eq!(report(&mut player, 1).finish(), "http | GET / ×1");
}

#[test]
fn a_new_try_finds_a_protocol_that_was_missed() {
    let mut player = unknown();
    player.act(|conversation, sink| conversation.resume(sink));
    assert_eq!(player.conversation.wanted(), Wanted::Bytes);
    assert_eq!(player.play(&exchange("/")).finish(), "http | GET / ×1");
}

#[test]
fn streams_and_servers_that_speak_first_have_no_response_time() {
    let mut player = unknown();
    (0..20).for_each(|round| _ = report(&mut player, 2 + round % 3));
    assert_eq!(player.conversation.wanted(), Wanted::Nothing);
    assert_eq!(report(&mut player, 1).finish(), "");

    player.play(&[
        server("220 mail.test ESMTP ready to take your mail\r\n"),
        client("EHLO a\r\n"),
        server("250 OK\r\n"),
    ]);
    assert_eq!(player.conversation.wanted(), Wanted::Nothing);
    assert_eq!(player.finish(), "");
}

#[test]
fn a_handshake_session_tickets_and_a_goodbye_are_no_response_times() {
    let mut player = Player::new(true);
    player.play(&recording("tls13")[0][..2]).play(&[client([record(69), record(90)].concat())]);
    player.play(&[server(record(250)), server(record(250))]).wait(37).play(&[server(record(500))]);
    assert!(!player.conversation.is_unknown() && player.conversation.wanted() == Wanted::Turns);
    let figures = player.play(&[client(record(19)), server(record(19))]).reconnect(true).take();
    assert_eq!(figures.to_string(), "tls Tls13 shop.test | turns=1");
    assert!((38.0..42.0).contains(&figures.median_ms()));
}

#[test]
fn tls_is_known_midway_by_its_records_and_stays_known() {
    let mut player = Player::new(false);
    player.segment(Side::Server, &[0xaa; 99], 99).play(&[client(record(90)), server(record(500))]);
    assert_eq!(report(&mut player, 1).expire_after(2).take().to_string(), "tls Tls | turns=1");
    assert_eq!(player.expire_after(2).take().to_string(), "tls Tls");
}

#[test]
fn a_database_connection_that_ends_within_three_turns_of_tls_is_a_short_login() {
    let whole = &recording("postgres-tls")[0];
    // The recording has six segments of handshake, and then a login of one turn, three queries and a goodbye.
    for (segments, short_logins) in [(8, 1), (12, 1), (13, 0), (whole.len(), 0)] {
        let figures = Player::new(true).play(&whole[..segments]).reconnect(true).take();
        assert_eq!(figures.counts.short_logins, short_logins, "after {segments} segments");
    }
    assert_eq!(Player::new(true).play(&whole[..8]).drop_segment().reconnect(true).take().counts.short_logins, 0);
    assert_eq!(Player::new(true).play(&recording("tls13")[0]).reconnect(true).take().counts.short_logins, 0);
}
