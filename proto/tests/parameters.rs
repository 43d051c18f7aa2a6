//! Parameters by name: their syntax, their limits, and the table in the manual.

use proptest::prelude::*;
use sctp_btl_proto::{CarrierChoice, Config, ConfigError, Wire, parse_size};
use std::time::Duration;

fn with(settings: &[(&str, &str)]) -> Config {
    let mut config = Config::default();
    settings.iter().for_each(|(name, value)| config.set(name, value).unwrap());
    config
}

fn complaint(name: &str, value: &str) -> String {
    let mut config = Config::default();
    let error = config.set(name, value).unwrap_err();
    assert_eq!(config, Config::default());
    error.to_string()
}

#[test]
fn each_getter_reads_its_own_parameter() {
    let text = "if_11=yes carrier=TCP wire=classic port_min=7000 port_range=5 disable_family=6 \
        sndbuf=1k rcvbuf=2k use_nagle=true peel_off=3 endpoint_cache=3k eager_limit=4k \
        max_send_size=5k max_message_size=6k lanes=256 window=7k send_queue=8k memory_limit=9k \
        free_list_num=4 free_list_inc=6 free_list_max=7 path_timeout=8ms dial_timeout=0.25s \
        peer_timeout=9s";
    let c = with(&text.split(' ').map(|pair| pair.split_once('=').unwrap()).collect::<Vec<_>>());
    assert_eq!(c.validate(), Ok(()));
    assert!(c.if_11() && c.use_nagle());
    assert_eq!((c.carrier(), c.wire()), (CarrierChoice::Tcp, Wire::Classic));
    assert_eq!((c.port_min(), c.port_range(), c.disable_family()), (7000, 5, Some(6)));
    let sizes = [c.sndbuf(), c.rcvbuf(), c.endpoint_cache(), c.eager_limit(), c.max_send_size()];
    assert_eq!(sizes, [1, 2, 3, 4, 5].map(|k| k << 10));
    let limits = [c.max_message_size(), c.window(), c.send_queue(), c.memory_limit()];
    assert_eq!(limits, [6, 7, 8, 9].map(|k| k << 10));
    assert_eq!((c.peel_off(), c.lanes()), (Some(3), 256));
    assert_eq!((c.free_list_num(), c.free_list_inc(), c.free_list_max()), (4, 6, Some(7)));
    let times = [c.path_timeout(), c.dial_timeout(), c.peer_timeout()];
    assert_eq!(times, [8, 250, 9000].map(Duration::from_millis));
}

#[test]
fn the_listed_defaults_are_those_in_force() {
    let (default, mut spelt_out) = (Config::default(), Config::default());
    for parameter in Config::parameters() {
        spelt_out.set(parameter.name(), parameter.default()).unwrap();
        assert_eq!(spelt_out.get(parameter.name()), default.get(parameter.name()));
    }
    assert_eq!(spelt_out.validate(), Ok(()));
    assert_eq!((default.peel_off(), default.free_list_max(), default.port_min()), (None, None, 0));
}

#[test]
fn sizes_are_exact_or_refused() {
    let good = [("0", 0), ("010", 10), ("0x10", 16), ("64K", 65536), ("1.5m", 3 << 19)];
    for (text, bytes) in good.into_iter().chain([("2 GiB", 2 << 30), ("1kb", 1024), ("7b", 7)]) {
        assert_eq!(parse_size(text), Some(bytes), "{text}");
    }
    for text in ["", "k", "-1", "1.5", "1.000", "1,000", "1.1k", "1e3", "1t", "17179869184g"] {
        assert_eq!(parse_size(text), None, "{text}");
    }
}

#[test]
fn a_bad_value_is_named_with_what_was_expected() {
    assert_eq!(
        complaint("btl_sctp_lanes", "257"),
        "bad value \"257\" for btl_sctp_lanes: expected a whole number from 1 to 256"
    );
    assert!(complaint("peer_timeout", "60").contains("in ms or s"));
    assert!(complaint("carrier", "udp").ends_with("one of auto, sctp, tcp"));
    assert!(complaint("bandwidth_eth0", "0").contains("btl_sctp_bandwidth_eth0"));
    for list in ["10.0.0.0/33", "10.0.0", "eth0 eth1", "eth*", "eth0;eth1", "eth0/24"] {
        assert!(complaint("if_include", list).contains("CIDR"), "{list}");
    }
    assert!(complaint("window", &"9".repeat(100_000)).len() < 200);
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    assert_eq!(
        complaint("btl_sctp_eagre_limit", "1"),
        "unknown parameter btl_sctp_eagre_limit; did you mean btl_sctp_eager_limit?"
    );
    assert!(complaint("LANES", "1").ends_with("btl_sctp_lanes?"));
    assert_eq!(complaint("colour", "1"), "unknown parameter btl_sctp_colour");
    assert_eq!(Config::default().get("colour"), None);
}

#[test]
fn defaults_yield_to_what_was_set() {
    assert_eq!(with(&[("max_send_size", "16k")]).eager_limit(), 16 << 10);
    assert_eq!(with(&[("eager_limit", "1m")]).max_send_size(), 1 << 20);
    assert_eq!(with(&[("max_message_size", "1k")]).eager_limit(), 1 << 10);
    assert_eq!(with(&[("max_message_size", "8g")]).memory_limit(), 8 << 30);
    assert_eq!(with(&[("free_list_max", "2")]).free_list_num(), 2);
    assert_eq!(with(&[("if_include", "lo")]).if_exclude(), []);
    assert_eq!(with(&[("port_min", "65530")]).port_range(), 6);
    assert_eq!(with(&[("port_range", "10")]).port_min(), 1024);
    let small = with(&[("memory_limit", "1m")]);
    assert_eq!([small.max_message_size(), small.window(), small.send_queue()], [1 << 20; 3]);
    let raised_again = with(&[("max_send_size", "16k"), ("max_send_size", "1m")]);
    assert_eq!(raised_again.eager_limit(), Config::default().eager_limit());
}

#[test]
fn values_that_were_both_set_can_contradict_each_other() {
    for pair in [
        [("eager_limit", "32k"), ("max_send_size", "16k")],
        [("eager_limit", "2m"), ("memory_limit", "1m")],
        [("window", "2m"), ("memory_limit", "1m")],
        [("free_list_num", "8"), ("free_list_max", "7")],
        [("if_include", "eth0"), ("if_exclude", "lo")],
        [("port_min", "65535"), ("port_range", "2")],
    ] {
        let Err(ConfigError::Contradiction { names, .. }) = with(&pair).validate() else {
            panic!("{pair:?} passed");
        };
        assert_eq!(names, pair.map(|(name, _)| name));
    }
    assert_eq!(with(&[("port_min", "65535"), ("port_range", "1")]).validate(), Ok(()));
}

#[test]
fn an_interface_has_its_own_weight_and_rank() {
    let config = with(&[("bandwidth_eth0.5", "7"), ("bandwidth", "9"), ("latency_ib0", "1")]);
    assert_eq!((config.bandwidth("eth0.5"), config.bandwidth("eth0")), (7, 9));
    assert_eq!((config.latency("ib0"), config.latency("eth0.5")), (1, 100));
    assert_eq!(config.get("btl_sctp_bandwidth_eth0.5").unwrap(), "7");
}

#[test]
fn filters_match_names_and_subnets() {
    let matches = |name: &str, list: &str, interface: &str, address: &str| {
        let config = with(&[(name, list)]);
        let filters = if name == "if_include" { config.if_include() } else { config.if_exclude() };
        filters.iter().any(|filter| filter.matches(interface, address.parse().unwrap()))
    };
    assert!(matches("if_exclude", "lo, docker", "docker0", "172.17.0.1"));
    assert!(matches("if_include", "eth1", "eth1", "10.0.0.1"));
    assert!(!matches("if_include", "eth1", "eth10", "10.0.0.1"));
    assert!(matches("if_include", "172.16.0.0/12", "x", "172.31.255.255"));
    assert!(!matches("if_include", "172.16.0.0/12", "x", "172.32.0.0"));
    assert!(matches("if_include", "fd00::/8", "x", "fd12::1"));
    assert!(matches("if_include", "0.0.0.0/0", "x", "255.0.0.1"));
    assert!(!matches("if_include", "0.0.0.0/0", "x", "::1"));
    assert!(!matches("if_include", "10.0.0.1", "x", "10.0.0.0"));
}

/// What `get` shows can be set again, all of it at once, with no contradiction.
fn assert_can_be_spelt_out(config: &Config) {
    let mut copy = Config::default();
    let names = || Config::parameters().iter().map(|parameter| parameter.name());
    names().for_each(|name| copy.set(name, &config.get(name).unwrap()).unwrap());
    assert_eq!(copy.validate(), Ok(()), "{config:?}");
    names().for_each(|name| assert_eq!(copy.get(name), config.get(name)));
}

proptest! {
    #[test]
    fn a_valid_configuration_is_consistent_throughout(
        settings in prop::collection::vec((any::<prop::sample::Index>(), "[0-9]{1,5}(k|m|g|s|)|\\PC{0,6}"), 0..12)
    ) {
        let mut config = Config::default();
        for (index, value) in &settings {
            let _ = config.set(index.get(Config::parameters()).name(), value);
        }
        if config.validate().is_ok() {
            assert_can_be_spelt_out(&config);
        }
    }

    #[cfg(feature = "arbitrary")]
    #[test]
    fn generated_configurations_are_valid(bytes in prop::collection::vec(any::<u8>(), 0..200)) {
        let config: Config = arbitrary::Unstructured::new(&bytes).arbitrary().unwrap();
        prop_assert_eq!(config.validate(), Ok(()));
        assert_can_be_spelt_out(&config);
    }
}

/// `UPDATE_DOCS=1` rewrites the table.
#[test]
fn the_manual_has_the_current_table() {
    const HEAD: &str = "| Name | Default | Takes | Meaning |\n|---|---|---|---|\n";
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/parameters.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let (before, rest) = manual.split_once(HEAD).unwrap();
    let (_, after) = rest.split_once("\n#").unwrap();
    let rows = Config::parameters().iter().map(|p| {
        let default =
            if p.default().is_empty() { "empty".into() } else { format!("`{}`", p.default()) };
        format!("| `{}` | {default} | {} | {} |\n", p.name(), p.accepts(), p.help())
    });
    let current = format!("{before}{HEAD}{}\n#{after}", rows.collect::<String>());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, current).unwrap();
    } else {
        assert!(manual == current, "docs/parameters.md is out of date: run with UPDATE_DOCS=1");
    }
}
