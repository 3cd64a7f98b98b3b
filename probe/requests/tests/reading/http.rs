//! HTTP/1, HTTP/2 and gRPC, in cases that the recordings lack.

use heddle_requests::{Side, Wanted};

use crate::player::{Player, Script, check, client, server};

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
const PREFACE: &str = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

pub fn get(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: secret\r\n\r\n")
}

pub fn exchange(path: &str) -> Script {
    vec![client(get(path)), server(OK)]
}

#[test]
fn pipelined_requests_are_paired_in_order() {
    let answers =
        format!("{OK}HTTP/1.1 500 secret\r\ncontent-length: 0\r\n\r\nHTTP/1.1 304 x\r\nContent-Length: 9\r\n\r\n");
    let script = [client(get("/health") + &get("/fail") + &get("/cart") + &get("/slow")), server(answers)];
    check(&script, "http | GET /cart ×1 304=1 | GET /fail ×1 500!1 | GET /health ×1 | GET /slow ×1 unanswered=1");
}

#[test]
fn a_body_that_reads_like_sql_or_http_is_neither() {
    let body = format!("Q\0\0\0\x19SELECT * FROM secret\0{}", get("/secret"));
    let post = format!("POST /query HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len());
    let answer = format!("{CHUNKED}{:x};secret\r\n{OK}\r\n0\r\nX: secret\r\n\r\n", OK.len());
    let script = [client(post), server("HTTP/1.1 100 Continue\r\n\r\n"), client(body), server(answer)];
    check(&script, "http | POST /query ×1");
}

#[test]
fn lines_longer_than_the_window_are_passed_over() {
    let long = "secret".repeat(2000);
    let request = format!("GET /orders/7?{long} HTTP/1.1\r\nCookie: {long}\r\n\r\n");
    let script = [client(request), server(OK), client(get(&format!("/cart/{long}"))), server(OK)];
    check(&script, "http | GET /cart/ ×1 | GET /orders/* ×1");
    assert_eq!(Player::new(true).play_prefixes(&script, 1024).finish(), "http | GET /cart/ ×1 | GET /orders/* ×1");
}

#[test]
fn what_follows_an_upgrade_or_a_tunnel_is_not_http1() {
    let upgrade = |to: &str| format!("HTTP/1.1 101 Switching\r\nUpgrade: {to}\r\n\r\n");
    let websocket = [client(get("/ws")), server(upgrade("websocket")), client(get("/secret")), server(OK)];
    check(&websocket[..2], "http | GET /ws ×1");
    let mut player = Player::new(true);
    assert_eq!(player.play(&websocket).conversation.wanted(), Wanted::Nothing);
    assert_eq!(player.finish(), "http | GET /ws ×1");

    let connect = client("CONNECT secret:6379 HTTP/1.1\r\n\r\n");
    let tunnel = [connect, server("HTTP/1.1 200 OK\r\n\r\n"), client("PING\r\n"), server("+PONG\r\n")];
    check(&tunnel, "http redis | CONNECT ×1 | PING ×1");

    let switched = server([upgrade("h2c").into_bytes(), frame(4, 0, 0, b""), frame(1, 5, 1, b"\x88")].concat());
    let second = client([PREFACE.into(), frame(1, 5, 3, b"\x82\x84")].concat());
    check(
        &[client(get("/cart")), switched, second, server(frame(1, 5, 3, b"\x8e"))],
        "http | GET / ×1 500!1 | GET /cart ×1",
    );
}

#[test]
fn a_binary_proxy_header_is_passed_over() {
    let header = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0csecretsecret";
    check(&[client([header, get("/").as_bytes()].concat()), server(OK)], "http | GET / ×1");
}

#[test]
fn a_request_that_waits_too_long_is_counted_once() {
    let mut player = Player::new(true);
    assert_eq!(player.play(&[client(get("/slow"))]).expire_after(60).take().to_string(), "http");
    assert_eq!(player.expire_after(10).take().to_string(), "http | GET /slow ×1 unanswered=1");
    assert_eq!(player.play(&[server(OK)]).play(&exchange("/")).finish(), "http | GET / ×1");
}

#[test]
fn a_request_whose_answer_may_have_been_dropped_neither_hangs_nor_is_unanswered() {
    let (mut player, unknown) = (Player::new(true), "http | GET /slow ×1 untimed=1 | unknown=1");
    assert_eq!(player.play(&[client(get("/slow"))]).drop_segment().expire_after(5).take().counts.stalls, 0);
    assert_eq!(player.expire_after(65).take().to_string(), unknown);
    assert_eq!(player.reconnect(true).play(&[client(get("/slow"))]).drop_segment().finish(), unknown);
    // One that is asked after the drop does both.
    assert_eq!(player.play(&[client(get("/slow"))]).expire_after(5).take().counts.stalls, 1);
    assert_eq!(player.finish(), "http | GET /slow ×1 unanswered=1");
}

#[test]
fn watches_and_streams_are_neither_failures_nor_slow() {
    let mut player = Player::new(true);
    player.play(&[client(get("/pods?watch=true"))]).expire_after(600).play(&[server(OK)]);
    player.play(&[client(get("/events")), server(format!("{CHUNKED}1\r\nx\r\n"))]).expire_after(600);
    assert_eq!(player.finish(), "http | GET /events ×1 untimed=1 | GET /pods ×1 untimed=1");
}

#[test]
fn a_time_runs_from_the_first_byte_of_the_request_to_the_last_of_the_answer() {
    let (mut player, request) = (Player::new(true), get("/"));
    player.play(&[client(&request[..5])]).wait(20).play(&[client(&request[5..])]).wait(30);
    player.play(&[server(&OK[..OK.len() - 1])]).wait(47).play(&[server("k")]);
    assert!((95.0..105.0).contains(&player.take().median_ms()));
}

#[test]
fn holes_in_bodies_cost_nothing() {
    let sized = "HTTP/1.1 503 x\r\nContent-Length: 900000\r\n\r\n";
    let upload = "PUT /upload HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n10\r\n";
    let mut player = Player::new(true);
    player.play(&[client(get("/big")), server(sized)]).leave_out(Side::Server, 900_000);
    assert_eq!(player.conversation.wanted(), Wanted::Heads);
    player.play(&[client(get("/chunked")), server(format!("{CHUNKED}10\r\n"))]).leave_out(Side::Server, 5000);
    player.play(&[client(get("/chunked")), server(CHUNKED)]).segment(Side::Server, &[b'x'; 5000], 0);
    player.play(&[server("secret\r\n0\r\n\r\n"), client(upload)]).leave_out(Side::Client, 5000).play(&[server(OK)]);
    let figures = player.play(&exchange("/")).finish();
    assert_eq!(figures, "http | GET / ×1 | GET /big ×1 503!1 | GET /chunked ×2 | PUT /upload ×1");
}

#[test]
fn an_answer_whose_end_is_left_out_is_counted_once_the_server_is_silent() {
    for head in ["HTTP/1.1 200 OK\r\nContent-Length: 900000\r\n\r\n".into(), format!("{CHUNKED}4000\r\n")] {
        let mut player = Player::new(true);
        player.play(&[client(get("/big")), server(head)]).expire_after(2);
        assert_eq!(player.take().to_string(), "http | GET /big ×1");
        assert_eq!(player.leave_out(Side::Server, 900_000).play(&exchange("/")).finish(), "http | GET / ×1");
    }
}

#[test]
fn a_hole_in_a_pipeline_is_one_gap_and_no_failure() {
    let mut player = Player::new(true);
    player.play(&exchange("/")).play(&[client(get("/cart").repeat(3))]).leave_out(Side::Server, 50);
    player.play(&[server(&OK.repeat(3)[50..])]).play(&exchange("/"));
    assert_eq!(player.conversation.wanted(), Wanted::Bytes);
    assert_eq!(player.finish(), "http | GET / ×2 | gaps=1");
}

#[test]
fn an_answer_that_has_begun_outlives_a_gap() {
    let head = [frame(1, 4, 1, b"\x8e"), frame(0, 0, 1, b"x")].concat();
    let mut player = Player::new(true);
    player.play(&[client([PREFACE.into(), frame(1, 5, 1, b"\x82\x84")].concat()), server(head)]);
    player.leave_out(Side::Server, 90_000).play(&[server("secret"), client(frame(1, 5, 3, b"\x82\x85"))]);
    let figures = player.play(&[server(frame(1, 5, 3, b"\x88"))]).finish();
    assert_eq!(figures, "http | GET / ×1 500!1 untimed=1 | GET /index.html ×1 | gaps=1");
}

#[test]
fn a_pause_for_sampling_loses_no_request_and_is_no_gap() {
    let mut player = Player::new(true);
    player.weight = 10;
    player.play(&exchange("/")).play(&[client(get("/cart"))]).act(|conversation, sink| conversation.resume(sink));
    player.leave_out(Side::Client, 777).leave_out(Side::Server, 999).play(&[server(OK)]).play(&exchange("/"));
    assert_eq!(player.finish(), "http | GET / ×20 | GET /cart ×10 untimed=10 | unknown=10 | sampled=30");
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A header that is added to the table.
fn field(name: &str, value: &str) -> Vec<u8> {
    [&[0x40, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat()
}

fn call(stream: u32, block: &[u8]) -> (Side, Vec<u8>) {
    client([frame(1, 4, stream, block), frame(0, 1, stream, b"\0\0\0\0\x06secret")].concat())
}

fn reply(stream: u32, trailers: &[u8]) -> (Side, Vec<u8>) {
    server(
        [frame(1, 4, stream, b"\x88"), frame(0, 0, stream, b"\0\0\0\0\x01x"), frame(1, 5, stream, trailers)].concat(),
    )
}

fn first_call(path: &str) -> Vec<u8> {
    [vec![0x83], field(":path", path), field("content-type", "application/grpc")].concat()
}

#[test]
fn continuations_padding_and_resets() {
    let block = [vec![0x82], field(":path", "/orders/7?secret"), field("cookie", "secret")].concat();
    let opening = frame(1, 1 | 8 | 32, 1, &[b"\x03\0\0\0\0\x10", &block[..9], b"pad"].concat());
    let others = [3, 5, 7].map(|stream| frame(1, 5, stream, b"\x82\xbf")).concat();
    let script = [
        client([PREFACE.into(), opening, frame(9, 4, 1, &block[9..]), others].concat()),
        server([frame(3, 0, 3, b"\0\0\0\x07"), frame(1, 4, 1, &field(":status", "103"))].concat()),
        server([frame(1, 4, 1, &field(":status", "502")), frame(0, 1 | 8, 1, b"\x02secret\0\0")].concat()),
        client(frame(3, 0, 5, b"\0\0\0\x08")),
        server(frame(1, 5, 7, b"\x88")),
    ];
    check(&script, "http | GET /orders/* ×4 502!1 REFUSED_STREAM!1 unanswered=1");
}

#[test]
fn huffman_strings_are_those_of_the_standard() {
    // `/sample/path`, and the status 307 of RFC 7541, C.6.2.
    let path = b"\x82\x44\x89\x61\x03\xa6\xba\x0a\xc5\x63\x4c\xff";
    let script =
        [client([PREFACE.into(), frame(1, 5, 1, path)].concat()), server(frame(1, 5, 1, b"\x48\x83\x64\x0e\xff"))];
    check(&script, "http | GET /sample/path ×1 307=1");
}

#[test]
fn a_grpc_error_in_trailers_after_the_data_is_an_error() {
    let trailers = [field("grpc-status", "14"), field("grpc-message", "secret")].concat();
    let script = [client(PREFACE), call(1, &first_call("/shop.Cart/Add")), reply(1, &trailers)];
    check(&script, "grpc | shop.Cart/Add ×1 UNAVAILABLE!1");
}

#[test]
fn joined_late_only_what_was_added_since_is_known() {
    let script = [
        call(101, b"\x83\xbf\xbe"),
        reply(101, b"\xbe"),
        call(103, &[vec![0x83], field(":path", "/shop.Cart/Add"), vec![0xbf]].concat()),
        reply(103, &field("grpc-status", "13")),
        call(105, b"\x83\xbe\xbf"),
        reply(105, b"\xbe"),
        call(107, b"\x83\xc0\xbf"),
        reply(107, b"\xbf"),
    ];
    assert_eq!(Player::new(false).play(&script).finish(), "grpc | ×2 | shop.Cart/Add ×2 INTERNAL!2 | unknown=2");
}

#[test]
fn a_grpc_stream_is_counted_at_its_end_without_a_time() {
    let mut player = Player::new(true);
    player.play(&[client(PREFACE), call(1, &first_call("/shop.Cart/Changes")), server(frame(1, 4, 1, b"\x88"))]);
    assert_eq!(player.expire_after(600).take().to_string(), "grpc");
    player.play(&[server(frame(1, 5, 1, &field("grpc-status", "0")))]);
    assert_eq!(player.finish(), "grpc | shop.Cart/Changes ×1 untimed=1");
}
