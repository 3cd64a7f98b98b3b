//! The names that clients looked up, from the DNS answers they received.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;

use foldhash::HashMap;
use heddle_model::Ip;
use heddle_model::report::Owner;
use simple_dns::rdata::RData;
use simple_dns::{Packet, PacketFlag, RCODE};

const MAX_NAMES: usize = 7000;
/// Programs keep an answer long past its time to live, so a name is kept for one to two such periods.
const PERIOD_MS: i64 = 15 * 60_000;

/// What a server said of one name.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub name: String,
    /// The addresses, or why there are none.
    pub result: Result<Vec<Ip>, &'static str>,
}

impl Answer {
    pub fn parse(payload: &[u8]) -> Option<Self> {
        let packet = Packet::parse(payload).ok().filter(|packet| packet.has_flags(PacketFlag::RESPONSE))?;
        let address = |data: &RData| match data {
            RData::A(it) => Some(IpAddr::from(Ipv4Addr::from(it.address)).into()),
            RData::AAAA(it) => Some(IpAddr::from(Ipv6Addr::from(it.address)).into()),
            _ => None,
        };
        let result = match packet.rcode() {
            RCODE::NoError => Ok(packet.answers.iter().filter_map(|record| address(&record.rdata)).collect()),
            RCODE::NameError => Err("NXDOMAIN"),
            RCODE::ServerFailure => Err("SERVFAIL"),
            RCODE::Refused => Err("REFUSED"),
            RCODE::FormatError => Err("FORMERR"),
            RCODE::NotImplemented => Err("NOTIMP"),
            _ => Err("ERROR"),
        };
        // The name that was asked for, whatever aliases led from it to the addresses.
        let name = packet.questions.first()?.qname.to_string().to_ascii_lowercase();
        Some(Self { name: name.replace(char::is_control, "?"), result })
    }
}

#[derive(Default)]
pub struct Names {
    /// The current period's and the one before, by a hash of the client and by address.
    periods: [HashMap<(u64, Ip), Rc<str>>; 2],
    hasher: foldhash::quality::RandomState,
    period_start_ms: i64,
}

impl Names {
    /// The process that asked, then its container or unit: a helper often asks for another.
    fn clients(&self, network: u64, owner: &Owner, pid: u32) -> [u64; 2] {
        [pid, 0].map(|pid| self.hasher.hash_one((network, &owner.placement, pid)))
    }

    pub fn learn(&mut self, network: u64, owner: &Owner, pid: u32, name: &str, addresses: &[Ip]) {
        if self.periods[0].len() >= MAX_NAMES {
            self.turn();
        }
        let name: Rc<str> = name.into();
        for client in self.clients(network, owner, pid) {
            self.periods[0].extend(addresses.iter().map(|ip| ((client, *ip), name.clone())));
        }
    }

    pub fn of(&self, network: u64, owner: &Owner, pid: u32, ip: Ip) -> &str {
        let find = |client| self.periods.iter().find_map(|period| period.get(&(client, ip)));
        self.clients(network, owner, pid).into_iter().find_map(find).map_or("", |name| name)
    }

    pub fn expire(&mut self, now_ms: i64) {
        if now_ms - self.period_start_ms >= PERIOD_MS {
            self.period_start_ms = now_ms;
            self.turn();
        }
    }

    fn turn(&mut self) {
        self.periods = [HashMap::default(), std::mem::take(&mut self.periods[0])];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUESTION: &[u8] = b"\x03WWW\x04shop\x04test\0\0\x01\0\x01";

    #[test]
    fn an_alias_gives_the_name_that_was_asked_for() {
        let alias = b"\xc0\x0c\0\x05\0\x01\0\0\0\x09\0\x06\x03cdn\xc0\x10";
        let address = b"\xc0\x2b\0\x01\0\x01\0\0\0\x09\0\x04\xc0\0\x02\x07";
        let reply = [b"\0\x01\x81\x80\0\x01\0\x02\0\0\0\0", QUESTION, alias, address].concat();
        let expected = Answer { name: "www.shop.test".into(), result: Ok(vec!["192.0.2.7".parse().unwrap()]) };
        assert_eq!(Answer::parse(&reply), Some(expected));
        assert!((0..reply.len()).all(|cut| Answer::parse(&reply[..cut]).is_none()));
    }

    #[test]
    fn a_failure_gives_its_reason_and_a_question_nothing() {
        let message = |flags: &[u8]| Answer::parse(&[b"\0\x01", flags, b"\0\x01\0\0\0\0\0\0", QUESTION].concat());
        assert_eq!(message(b"\x81\x83").unwrap().result, Err("NXDOMAIN"));
        assert_eq!(message(b"\x01\0"), None);
    }

    #[test]
    fn a_name_belongs_to_the_client_that_asked() {
        let (mut names, owner, ip) = (Names::default(), Owner::default(), "192.0.2.7".parse().unwrap());
        names.learn(1, &owner, 10, "a.test", &[ip]);
        names.learn(1, &owner, 11, "b.test", &[ip]);
        let seen = [(1, 10), (1, 11), (1, 12), (2, 10)].map(|(network, pid)| names.of(network, &owner, pid, ip));
        assert_eq!(seen, ["a.test", "b.test", "b.test", ""]);
    }

    #[test]
    fn fuzz_dns_answers() {
        let address = b"\xc0\x0c\0\x01\0\x01\0\0\0\x09\0\x04\xc0\0\x02\x07";
        let reply = [b"\0\x01\x81\x80\0\x01\0\x01\0\0\0\0", QUESTION, address].concat();
        heddle_fuzz::bytes(&[reply], 20_000, |bytes| {
            assert!(Answer::parse(bytes).is_none_or(|answer| !answer.name.contains(char::is_control)));
        });
    }
}
