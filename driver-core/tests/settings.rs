//! Parameter and peers files, as people save them and as they get them wrong.

use proptest::prelude::*;
use sctp_btl_driver::settings::{Address, PeersFile, Settings};
use std::path::Path;

const PARAMETERS: &str = include_str!("fixtures/v1/job.conf");
const PEERS: &str = include_str!("fixtures/v1/peers.txt");

/// The same text as different editors and systems save it.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \t\n\n  ").into(),
        text.replace(" = ", "\u{a0}=\t").into(),
        format!("# first file\n{windows}").into(),
        [b"# caf\xe9 \x93\xfa\x96\x7b \xe2\n", text.as_bytes()].concat(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn a_version_1_parameter_file_is_read_however_it_was_saved() {
    for bytes in savings(PARAMETERS) {
        let settings = Settings::parse(&bytes).unwrap();
        let set = settings.iter().filter(|(_, _, source)| source.to_string() != "default");
        let mut set: Vec<_> = set.map(|(name, value, _)| format!("{name}={value}")).collect();
        set.sort();
        assert_eq!(
            set.join(" "),
            "bandwidth_lo=200 carrier=tcp eager_limit=16384 free_list_max=-1 if_11=1 \
             if_include=lo,127.0.0.0/8 lanes=4 peer_timeout=30s window=1572864"
        );
    }
}

#[test]
fn a_version_1_peers_file_is_read_however_it_was_saved() {
    for bytes in savings(PEERS) {
        let peers = PeersFile::parse(&bytes).unwrap();
        let written: Vec<_> = peers.addresses().map(Address::to_string).collect();
        assert_eq!(written, ["localhost:7000", "127.0.0.2:7001,127.0.0.3:7001", "[::1]:7002"]);
    }
    let resolved = PeersFile::parse(PEERS.as_bytes()).unwrap().resolve().unwrap();
    assert!(resolved[0].contains(&"127.0.0.1:7000".parse().unwrap()));
    assert_eq!(resolved[2], ["[::1]:7002".parse().unwrap()]);
}

#[test]
fn a_faulty_parameter_file_gets_the_line_and_the_cause() {
    for (text, complaint) in [
        ("\r\n\r\nbtl_sctp_lanes = 0", "input, line 3: bad value \"0\" for btl_sctp_lanes"),
        ("btl_sctp_lanes 2", "line 1: expected `name = value`"),
        ("btl_sctp_lanes =", "line 1: bad value \"\""),
        ("btl_sctp_lanes = \"2", "line 1: bad value"),
        ("btl_sctp_lanes = 2 btl_sctp_if_11 = 1", "line 1: bad value"),
        ("btl_sctp_lane = 2", "did you mean btl_sctp_lanes?"),
        ("btl_sctp_port_min_v4 = 7000", "did you mean btl_sctp_port_min?"),
        ("btl_sctp_port_range_v6 = 9", "did you mean btl_sctp_port_range?"),
        ("btl_sctp_if_11 = maybe", "bad value \"maybe\""),
        ("btl_scpt_lanes = 2", "did you mean btl_sctp_lanes?"),
        ("BTL_SCTP_LANES = 2", "did you mean btl_sctp_lanes?"),
        ("btl-sctp-lanes = 2", "did you mean btl_sctp_lanes?"),
        ("blt_sctp_lanes = 2", "did you mean btl_sctp_lanes?"),
        ("sctp_lanes = 2", "did you mean btl_sctp_lanes?"),
        ("eager_limt = 2", "did you mean btl_sctp_eager_limit?"),
        ("lanes = 0\nlanes = 2", "line 1: bad value \"0\""),
        ("-mca btl_sctp_lanes", "line 1: expected `-mca name value`"),
        ("-mca btl_sctp_lanes 2 3", "line 1: expected `-mca name value`"),
        ("-np 2", "line 1: expected `-mca name value`"),
        ("-x A=1 --mca btl_sctp_lane 2", "did you mean btl_sctp_lanes?"),
        (
            "eager_limit = 2k\n\nmax_send_size = 1k",
            "line 1 and input, line 3: btl_sctp_eager_limit",
        ),
        ("l\0a\0n\0e\0s\0", "input: not text"),
    ] {
        let error = Settings::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(complaint), "{text:?} gave: {error}");
    }
}

#[test]
fn other_components_and_repeats_of_one_value_pass() {
    let text = "btl=^tcp\npml = ob1\nio=romio321\nbtl_base_verbose=100\nbtl_tcp_latency=x\n\
        opal_if_do_not_resolve = 1\nmca_base_env_list = A=1;B=\"2\nwindow=1m\nwindow=1024k";
    assert_eq!(Settings::parse(text.as_bytes()).unwrap().config().window(), 1 << 20);
    assert_eq!(Settings::parse(b"").unwrap().config().lanes(), 8);
}

#[test]
fn the_last_setting_of_a_name_wins() {
    for (text, lanes, line) in
        [("lanes=2\nbtl_sctp_lanes=3", 3, 2), ("lanes=2\nlanes=3\nlanes=2", 2, 3)]
    {
        let settings = Settings::parse(text.as_bytes()).unwrap();
        let (_, value, source) = settings.iter().find(|(name, ..)| *name == "lanes").unwrap();
        assert_eq!((value, source.to_string()), (lanes.to_string(), format!("input, line {line}")));
    }
}

#[test]
fn a_switch_has_every_spelling_that_open_mpi_takes() {
    for (on, words) in [(true, "1 2 -1 t true y yes enabled"), (false, "0 f false n no disabled")] {
        for word in words.split(' ') {
            let settings = Settings::parse(format!("btl_sctp_if_11 = {word}").as_bytes()).unwrap();
            assert_eq!(settings.config().if_11(), on, "{word}");
        }
    }
}

#[test]
fn a_tune_file_is_read_however_it_was_saved() {
    let text = "-mca pml ob1 --mca btl_sctp_lanes 2 -x PATH\n\
        -x NOTE=\"a -mca b\" -mca btl_sctp_if_include \"eth0, eth1\" # two links\n\
        -x OMPI_MCA_btl_sctp_window=1m -mca btl_sctp_free_list_max -1\n\
        btl_sctp_carrier = tcp\n--mca btl_sctp_lanes 3\n";
    for bytes in savings(text) {
        let settings = Settings::parse(&bytes).unwrap();
        let values = ["lanes", "if_include", "window", "free_list_max", "carrier"]
            .map(|name| settings.config().get(name).unwrap());
        assert_eq!(values, ["3", "eth0,eth1", "1048576", "-1", "tcp"]);
    }
}

#[test]
fn a_peers_file_holds_65536_ranks_and_no_more() {
    let file = |ranks| (0..ranks).map(|rank| format!("{rank} n{rank}:1\n")).collect::<String>();
    assert_eq!(PeersFile::parse(file(65_536).as_bytes()).unwrap().addresses().len(), 65_536);
    let error = PeersFile::parse(file(600_000).as_bytes()).unwrap_err().to_string();
    assert_eq!(error, "input, line 65537: more than the limit of 65536 ranks");
}

#[test]
fn a_faulty_peers_file_gets_the_line_and_the_cause() {
    for (text, complaint) in [
        ("# nobody", "input: no ranks"),
        ("0 a:1\n1 b:1\n0 c:1", "line 1 and input, line 3: rank 0 is listed twice"),
        ("0 a:1\n4294967295 b:1", "line 2: rank 4294967295 is listed, but rank 1 is missing"),
        ("1 a:1", "rank 0 is missing"),
        ("0 a:1\n1 A:1", "ranks 0 and 1 have the same address"),
        ("a:1", "line 1: expected `RANK ADDR`"),
        ("-1 a:1", "line 1: expected `RANK ADDR`"),
        ("0 a", "expected host:port"),
        ("0 [::1]", "expected host:port"),
        ("0 a:1,", "expected host:port"),
        ("0 a:1 b:1", "commas between several"),
        ("0 fd00::1:7000", "in brackets"),
        ("0 [fe80::1%eth0]:1", "link-local"),
        ("0 010.0.0.1:1", "not a host name or an IP address"),
        ("0 10.1:1", "not a host name or an IP address"),
        ("0 a:65536", "the port is not a number"),
        ("0 a:0", "port 0"),
        (&format!("0 {}a:1", "a:1,".repeat(64)), "at most 64 addresses"),
        (&format!("0 {}", "a".repeat(70_000)), "longer than the limit of 64 KiB"),
    ] {
        let error = PeersFile::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(complaint), "{text:?} gave: {error}");
    }
}

#[test]
fn a_file_over_16_mib_or_without_end_is_refused() {
    let mut comment = vec![b'#'; 16 << 20];
    assert!(Settings::parse(&comment).is_ok());
    comment.push(b'#');
    assert!(Settings::parse(&comment).unwrap_err().to_string().contains("16 MiB"));
    let endless = PeersFile::read(Path::new("/dev/zero")).unwrap_err();
    assert_eq!(endless.to_string(), "/dev/zero: the file is larger than the limit of 16 MiB");
}

proptest! {
    #[test]
    fn an_address_that_parses_prints_as_itself(text in "[\\[a-c0-1:.,\"]{0,9}\\]?:[0-9]{1,5}") {
        if let Ok(address) = text.parse::<Address>() {
            prop_assert_eq!(address.to_string().parse(), Ok(address));
        }
    }
}
