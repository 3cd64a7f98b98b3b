use heddle_uplink::Token;

use super::sessions::TOKEN_SESSION_MS;
use super::*;
use crate::http::refusals::Reason;

const PEER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1));

fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.as_bytes().try_into().unwrap())).collect()
}

fn access(config: &Config) -> Access {
    Access::new(config, "key").unwrap()
}

fn with_token(token: &str, listen: &str) -> Config {
    Config { api_token: Some(Token::Value(token.into())), ..Config::example(listen) }
}

fn role(config: &Config, pairs: &[(&'static str, &str)]) -> Result<Role, u16> {
    access(config).caller(&headers(pairs), PEER, 0).map(|caller| caller.role).map_err(|problem| problem.status)
}

#[test]
fn loopback_is_open_only_with_anonymous_and_under_its_own_names() {
    let mut config = Config { allowed_hosts: vec!["map.test".into()], ..Config::example("127.0.0.1:1") };
    assert_eq!(role(&config, &[("host", "localhost")]), Err(401));
    config.anonymous = Some(Role::Viewer);
    for host in ["localhost:4040", "127.0.0.1", "[::1]:80", "MAP.test:8080"] {
        assert_eq!(role(&config, &[("host", host)]), Ok(Role::Viewer), "{host}");
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test", ""] {
        assert_eq!(role(&config, &[("host", host)]), Err(403), "{host}");
    }
}

#[test]
fn a_token_closes_the_app_unless_anonymous_opens_it() {
    let mut config = with_token("a", "127.0.0.1:1");
    assert_eq!(role(&config, &[]), Err(401));
    assert_eq!(role(&config, &[("authorization", "bearer a"), ("host", "other.test")]), Ok(Role::Admin));
    config.anonymous = Some(Role::Viewer);
    assert_eq!(role(&config, &[]), Ok(Role::Viewer));
    assert_eq!(role(&config, &[("authorization", "Bearer b")]), Err(401));
    assert_eq!(role(&Config::example("0.0.0.0:1"), &[]), Err(401));
}

#[test]
fn a_session_ends_with_its_time_its_token_or_a_logout() {
    let folder = tempfile::tempdir().unwrap();
    let with = |token| access(&Config { data_dir: Some(folder.path().into()), ..with_token(token, "[::]:1") });
    let (principal, session) = with("a").log_in("a", None, PEER, 0).unwrap();
    let cookie = |session: &str| headers(&[("cookie", &format!("other=é; {}={session}", SESSION.name))]);
    assert!(with("a").caller(&cookie(&session), PEER, 1).is_ok());
    assert!(with("a").caller(&cookie(&session), PEER, TOKEN_SESSION_MS).is_err());
    assert!(with("a").caller(&cookie(&format!("9{session}")), PEER, 1).is_err());
    assert!(with("b").caller(&cookie(&session), PEER, 1).is_err());
    let app = with("a");
    app.end_session(principal.proof.cookie_id().unwrap(), 1).unwrap();
    assert!(app.caller(&cookie(&session), PEER, 1).is_err() && !app.still_holds(&principal, 1));
}

#[test]
fn whatever_becomes_of_the_file_of_logouts_a_restart_revives_no_session() {
    type Mishap = fn(&std::path::Path);
    let cases: [(&str, Mishap, bool); 5] = [
        ("nothing", |_| {}, true),
        ("deleted", |path| std::fs::remove_file(path).unwrap(), false),
        ("emptied", |path| std::fs::write(path, "").unwrap(), false),
        ("cut", |path| edit(path, |text| text[..text.len() - 5].into()), false),
        ("garbled", |path| edit(path, |text| text.replace("one", "???")), false),
    ];
    fn edit(path: &std::path::Path, change: fn(&str) -> String) {
        std::fs::write(path, change(&std::fs::read_to_string(path).unwrap())).unwrap();
    }
    for (name, mishap, others_go_on) in cases {
        let folder = tempfile::tempdir().unwrap();
        let config = Config { data_dir: Some(folder.path().into()), ..with_token("a", "[::]:1") };
        let app = access(&config);
        let [ended, other] = [(); 2].map(|()| headers(&[("cookie", &session_of(&app, "a"))]));
        app.end_session(app.open_sessions(&ended, PEER, 0)[0].0, 0).unwrap();
        mishap(&folder.path().join("logouts"));
        let app = access(&config);
        assert_eq!([ended, other].map(|shown| app.caller(&shown, PEER, 1).is_ok()), [false, others_go_on], "{name}");
    }
}

#[test]
fn with_nowhere_to_keep_logouts_a_restart_ends_all_sessions() {
    let config = with_token("a", "[::]:1");
    assert_eq!(role(&config, &[("cookie", &session_of(&access(&config), "a"))]), Err(401));
}

#[test]
fn an_alias_stands_for_its_token_in_one_process_and_opens_no_session() {
    let config = with_token("a", "[::]:1");
    let mut app = access(&config);
    app.add_alias("alias", "a");
    let bearer = [("authorization", "Bearer alias")];
    assert_eq!(app.caller(&headers(&bearer), PEER, 0).map(|caller| caller.role), Ok(Role::Admin));
    assert!(app.log_in("alias", None, PEER, 0).is_err());
    assert_eq!(role(&config, &bearer), Err(401));
}

#[test]
fn guesses_bar_their_own_address_for_a_while_and_a_stale_token_does_not() {
    let app = access(&with_token("right", "[::]:1"));
    let status =
        |token: &str, peer, at| app.log_in(token, None, peer, at).map_or_else(|problem| problem.status, |_| 200);
    assert!((0..100).all(|_| status("stale", PEER, 0) == 401));
    assert!((1..attempts::MOST_FAILURES).all(|guess| status(&guess.to_string(), PEER, 0) == 401));
    assert_eq!([status("more", PEER, 0), status("right", PEER, 0)], [429, 429]);
    assert_eq!([status("right", [192, 0, 2, 2].into(), 0), status("right", PEER, attempts::WINDOW_MS)], [200, 200]);
}

fn session_of(app: &Access, token: &str) -> String {
    format!("{}={}", SESSION.name, app.log_in(token, None, [192, 0, 2, 2].into(), 0).unwrap().1)
}

#[test]
fn a_barred_viewer_gets_one_answer_for_a_right_guess_and_a_wrong_one() {
    let (viewer, file) = ("v".repeat(32), tempfile::NamedTempFile::new().unwrap());
    // As Windows saves it.
    std::fs::write(&file, format!("\u{feff}[[token]]\r\nname = 'v'\r\ntoken = '{viewer}'\r\nrole = 'viewer'\r\n"))
        .unwrap();
    let app = access(&Config { access_file: Some(file.path().into()), ..with_token("right", "[::]:1") });
    let cookie = session_of(&app, &viewer);
    let role = |token: &str| {
        let shown = headers(&[("cookie", &cookie), ("authorization", &format!("Bearer {token}"))]);
        app.caller(&shown, PEER, 0).map(|caller| caller.role)
    };
    assert_eq!(role("right"), Ok(Role::Admin));
    assert!((0..attempts::MOST_FAILURES).all(|guess| role(&guess.to_string()) == Ok(Role::Viewer)));
    assert_eq!([role("more"), role("right")], [Ok(Role::Viewer), Ok(Role::Viewer)]);
}

#[test]
fn wrong_cookies_count_as_guesses_at_a_short_token() {
    for (token, passes_when_barred) in [("right".to_owned(), false), ("r".repeat(32), true)] {
        let app = access(&with_token(&token, "[::]:1"));
        let right = session_of(&app, &token);
        let passes = |cookie: &str, at| app.caller(&headers(&[("cookie", cookie)]), PEER, at).is_ok();
        assert!((0..100).all(|_| !passes(&format!("{right}stale"), 0)) && passes(&right, 0));
        assert!((0..attempts::MOST_FAILURES).all(|guess| !passes(&format!("{right}{guess}"), 0)));
        assert_eq!([passes(&right, 0), passes(&right, attempts::WINDOW_MS)], [passes_when_barred, true]);
    }
}

#[test]
fn a_strangers_lines_in_the_audit_log_are_limited_and_bar_no_login() {
    let app = access(&with_token("right", "[::]:1"));
    assert_eq!((0..100).filter(|_| app.may_audit_stranger(PEER, 0)).count(), attempts::MOST_FAILURES);
    assert!(app.check_failures(PEER, 0).is_ok() && app.log_in("right", None, PEER, 0).is_ok());
}

#[test]
fn forwarded_addresses_are_believed_only_as_far_as_trusted_proxies_wrote_them() {
    let proxy = ProxyConfig { trusted: vec!["10.0.0.0/8".parse().unwrap()], ..ProxyConfig::default() };
    let forwarded = headers(&[("x-forwarded-for", "10.9.9.9, 192.0.2.7, 10.0.0.2")]);
    assert_eq!(proxy.client(&forwarded, [10, 0, 0, 1].into()), IpAddr::from([192, 0, 2, 7]));
    assert_eq!(proxy.client(&forwarded, PEER), PEER);
}

#[test]
fn a_role_in_one_namespace_does_not_spread_to_those_that_are_only_viewed() {
    let shop = Scope::of(["shop".to_owned()]);
    let grants = vec![
        Grant { role: Role::Viewer, scope: Scope::EVERYTHING },
        Grant { role: Role::Operator, scope: shop.clone() },
    ];
    let person = Principal::new("a".into(), Via::Oidc, PEER, grants, Credential::Nothing).unwrap();
    let acting = |least| person.clone().acting_as(least).map(|it| (it.role, it.scope));
    assert_eq!(acting(Role::Viewer), Some((Role::Viewer, Scope::EVERYTHING)));
    assert_eq!(acting(Role::Operator), Some((Role::Operator, shop)));
    assert_eq!(acting(Role::Admin), None);
}

#[test]
fn a_bad_access_file_is_refused_with_its_cause_and_without_its_token() {
    let entry = |rest: &str| format!("[[token]]\nname = 'a'\ntoken = 'marker-0123456789'\n{rest}");
    for (text, cause) in [
        (entry("role = 'root'"), "line 4: unknown variant `root`"),
        (entry("role = 'viewer'\nnamespace = ['shop']"), "unknown field `namespace`"),
        (entry("role = 'viewer'\nnamespaces = []"), "must name its namespaces"),
        (entry("role = 'viewer'\n").repeat(2), "token of an earlier entry"),
        ("token = 'marker-0123456789'".into(), "line 1: invalid type"),
        ("[[probe]]\ntoken = marker-0123456789".into(), "line 2"),
        ("[[probe]]\ntoken = 'marker'".into(), "at least 16"),
    ] {
        let error = format!("{:#}", check_access_file(&text).unwrap_err());
        assert!(error.contains(cause) && !error.contains("marker"), "{error}");
    }
}

#[tokio::test]
async fn without_a_token_no_probe_reports_even_from_loopback() {
    let app = access(&Config::example("127.0.0.1:1"));
    let admit = async |pairs, peer: &str| {
        app.admit_probe(&headers(pairs), peer.parse().unwrap(), 0).await.map(drop).map_err(|(reason, _)| reason)
    };
    for peer in ["::1", "127.0.0.1", "192.0.2.1"] {
        assert_eq!(admit(&[], peer).await, Err(Reason::NoToken));
    }
}

#[test]
fn fuzz_credential_headers() {
    let proxy = ProxyConfig { trusted: vec![PEER.into()], ..ProxyConfig::default() };
    let app = access(&Config { proxy, ..with_token("right", "127.0.0.1:1") });
    let foreign = Signer::new(&digest("other")).seal(SESSION, CookieId::until(1), &());
    let seeds = [&format!("a=b; {}={foreign}", SESSION.name), "Bearer a.b.c", "192.0.2.9, ::1", "https://a.test:1"];
    heddle_fuzz::bytes(&seeds, 2000, |bytes| {
        let Ok(value) = axum::http::HeaderValue::from_bytes(bytes) else { return };
        let names = ["cookie", "authorization", "x-forwarded-for", "origin", "host"];
        let headers = names.into_iter().map(|name| (name.parse().unwrap(), value.clone())).collect();
        let _ = (app.check_origin(&axum::http::Method::POST, &headers), browser::names_us(&headers, &[]));
        assert!(app.caller(&headers, PEER, 0).is_err());
    });
}
