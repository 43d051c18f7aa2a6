use crate::process::{Process, Scratch, fresh_address, program};
use std::process::Stdio;

#[test]
fn bad_usage_exits_2_and_names_the_cause() {
    let peers = Scratch::new("0 127.0.0.1:1\n1 127.0.0.1:2\n");
    let twice = Scratch::new("0 127.0.0.1:1\n0 127.0.0.1:2\n");
    let (misspelt, empty) = (Scratch::new("\nbtl_sctp_lane = 1\n"), Scratch::new("\n"));
    for (words, complaint) in [
        ("", "Usage"),
        ("exchange --driver kqueue", "poll, epoll"),
        ("exchange --procs 1", "--procs"),
        ("exchange --size 1x", "--size"),
        ("exchange --size 2k --mca btl_sctp_max_message_size 1k", "over btl_sctp_max_message_size"),
        ("exchange --size 1m --mca btl_sctp_wire classic", "over btl_sctp_max_send_size"),
        ("exchange --rank 0", "--peers"),
        ("exchange --mca btl_sctp_lanes 0", "(--mca): bad value \"0\" for btl_sctp_lanes"),
        ("exchange --mca btl_sctp_if_include nosuch0", "nosuch0"),
        ("exchange --params /no/such/file", "/no/such/file: No such file"),
        (&format!("info --params {misspelt}"), &format!("{misspelt}, line 2: unknown parameter")),
        ("info --mca btl_sctp_if_exclude lo", "environment (OMPI_MCA_) and command line (--mca)"),
        (&format!("exchange --peers {peers} --rank 2"), "rank 2 is missing"),
        (&format!("probe --peers {twice} --rank 0"), "line 2: rank 0 is listed twice"),
        (&format!("probe --peers {peers} --rank 0 --mca btl_sctp_wire classic"), "no probes"),
        ("sim --mca btl_sctp_lanes 0", "bad value"),
        ("info --key-file /no/such/key", "/no/such/key: No such file"),
        (&format!("--key-file {peers} pipe --listen 127.0.0.1:0 --no-key"), "cannot be used with"),
        ("pipe", "--listen"),
        ("pipe --listen 127.0.0.1:1 --connect 127.0.0.1:1", "cannot be used with"),
        ("pipe --connect ::1:7000", "brackets"),
        ("pipe --connect 127.0.0.1:0", "port 0"),
        ("pipe --listen 127.0.0.1:1,127.0.0.2:2", "one port"),
        (&format!("pipe --listen 127.0.0.1:0 --key-file {empty}"), "is empty"),
        ("pipe --listen 127.0.0.1:0 --key-file /dev/zero", "64 KiB"),
    ] {
        assert_eq!(Process::start(words).exits(2).says(complaint).stdout(), b"");
    }
}

#[test]
fn going_without_a_key_is_an_explicit_choice() {
    let keyless = |words: &str| {
        let mut command = program(words);
        command.env_remove("SCTP_BTL_KEY");
        Process::with(command, Stdio::null(), None)
    };
    let at = fresh_address();
    keyless(&format!("pipe --listen {at}")).exits(2).says("no job key");
    let listener = keyless(&format!("pipe --listen {at} --no-key"));
    keyless(&format!("pipe --connect {at} --no-key")).exits(0);
    listener.exits(0);
    keyless("exchange --procs 2 --messages 1").exits(0);
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let file = Scratch::new("lanes = 1\nwindow = 8k\nlatency_lo = 1\n");
    let words =
        format!("--mca btl_sctp_lanes 3 info --json --params {file} --mca free_list_max -1");
    let mut command = program(&words);
    command.env("OMPI_MCA_btl_sctp_lanes", "2").env("OMPI_MCA_btl_sctp_window", "16k");
    command.env("OMPI_MCA_btl_tcp_lanes", "another component's");
    let info = &Process::with(command, Stdio::null(), None).exits(0).results()[0];
    for (name, value, source) in [
        ("btl_sctp_lanes", "3", "command line (--mca)"),
        ("btl_sctp_free_list_max", "-1", "command line (--mca)"),
        ("btl_sctp_window", "16384", "environment (OMPI_MCA_)"),
        ("btl_sctp_latency_lo", "1", &format!("{file}, line 3")),
        ("btl_sctp_peer_timeout", "60s", "default"),
    ] {
        assert_eq!(info["params"][name], value);
        assert_eq!(info["sources"][name], source);
    }
}

#[test]
fn info_shows_the_addresses_and_whether_there_is_sctp() {
    let info = &Process::start("info --json --mca btl_sctp_disable_family 6").exits(0).results()[0];
    assert_eq!(info["addresses"], serde_json::json!(["127.0.0.1"]));
    assert_eq!(info["sctp"], std::path::Path::new("/proc/net/sctp").exists());
    assert_eq!(info["sctp"], info["advice"].is_null());
    let text = String::from_utf8(Process::start("info").exits(0).stdout()).unwrap();
    assert!(text.contains("selected: in if_include") && text.contains("btl_sctp_lanes"), "{text}");
}
