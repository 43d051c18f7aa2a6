//! No parameter file upsets the parser, and what it accepts is valid and reads back.
#![no_main]

use arbitrary::Arbitrary;
use sctp_btl_driver::settings::Settings;
use sctp_btl_proto::Config;

#[derive(Arbitrary, Debug)]
enum File<'a> {
    Bytes(&'a [u8]),
    /// Real names with any values, which get further than random text.
    Lines(Vec<(u8, u16, &'a str)>),
}

libfuzzer_sys::fuzz_target!(|file: File<'_>| {
    let line = |(index, number, rest): &(u8, u16, &str)| {
        let all = Config::parameters();
        let name = all[usize::from(*index) % all.len()].name().trim_start_matches(Config::PREFIX);
        let number = if *number > 9999 { String::new() } else { number.to_string() };
        format!("{}{name} = {number}{rest}\n", Config::PREFIX)
    };
    let parsed = match file {
        File::Bytes(bytes) => Settings::parse(bytes),
        File::Lines(lines) => {
            Settings::parse(lines.iter().map(line).collect::<String>().as_bytes())
        }
    };
    match parsed {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(settings) => {
            assert_eq!(settings.config().validate(), Ok(()));
            for (name, value, _) in settings.iter() {
                let mut config = settings.config().clone();
                assert_eq!(config.set(name, &value), Ok(()));
                assert_eq!(config.get(name), Some(value));
            }
        }
    }
});
