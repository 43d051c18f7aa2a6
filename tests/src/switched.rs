//! Links that run through a switch, where neither host sees what is done to its packets.

use crate::{Host, eventually};
use std::net::{IpAddr, UdpSocket};

/// Two hosts joined by `link0`, `link1` and so on, each an IPv4 subnet with a bridge of its own.
#[derive(Debug)]
pub struct Switched {
    /// The two ends.
    pub hosts: [Host; 2],
    /// Its `portLH` leads to host H on link L, and belongs to `bridgeL`.
    pub switch: Host,
}

impl Switched {
    /// Builds one with that many links.
    pub fn new(links: usize) -> Switched {
        let (hosts, switch) = ([Host::private(), Host::private()], Host::private());
        let mac = |host: usize, link: usize| format!("02:00:00:00:0{link}:0{host}");
        for link in 0..links {
            let mut ports = format!("link add bridge{link} up type bridge mcast_snooping 0\n");
            for (index, host) in hosts.iter().enumerate() {
                host.cable(&format!("link{link}"), &switch, &format!("port{link}{index}"));
                ports += &format!("link set port{link}{index} master bridge{link} up\n");
                // With fixed neighbours, a link works the moment that it is up or healed.
                host.ip(&format!(
                    "link set link{link} address {} up\n\
                     address add dev link{link} {}/24\n\
                     neighbour add {} lladdr {} dev link{link}",
                    mac(index, link),
                    Switched::address(index, link),
                    Switched::address(1 - index, link),
                    mac(1 - index, link),
                ));
            }
            switch.ip(&ports);
        }
        let switched = Switched { hosts, switch };
        (0..links).for_each(|link| switched.await_link(link));
        switched
    }

    /// A bridge notices a new port's carrier up to a second late.
    fn await_link(&self, link: usize) {
        let [near, far] = [0, 1].map(|host| {
            self.hosts[host].enter(|| UdpSocket::bind((Switched::address(host, link), 0))).unwrap()
        });
        far.set_nonblocking(true).unwrap();
        eventually("the link passes packets", || {
            near.send_to(&[0], far.local_addr().unwrap()).unwrap();
            far.recv(&mut [0]).ok()
        });
    }

    /// A host's address on a link: 198.18.LINK.HOST+1.
    pub fn address(host: usize, link: usize) -> IpAddr {
        [198, 18, link as u8, host as u8 + 1].into()
    }

    /// Gives each direction of a link these options of `netem`.
    pub fn emulate(&self, link: usize, options: &str) {
        for (index, host) in self.hosts.iter().enumerate() {
            // A loss or a delay should hit one packet, not a batch of 64 KiB.
            host.ip(&format!("link set link{link} gso_max_segs 1"));
            self.switch
                .tc(&format!("qdisc replace dev port{link}{index} root handle 1: netem {options}"));
        }
    }
}
