//! No bytes or text upset the card's parsers, and a card survives each of its forms.
#![no_main]

use sctp_btl_proto::{Card, Name};

fn survives(card: &Card) {
    assert_eq!(Card::from_bytes(&card.to_bytes()).as_ref(), Ok(card));
    assert_eq!(card.to_string().parse().as_ref(), Ok(card));
}

#[derive(arbitrary::Arbitrary, Debug)]
enum Form<'a> {
    Typed(Card),
    Bytes(&'a [u8]),
    Text(&'a str),
    /// A good card's text with a piece replaced, which gets further than random text.
    Edited(Card, u8, u8, &'a str),
    Classic(Name, &'a [u8]),
}

libfuzzer_sys::fuzz_target!(|form: Form<'_>| {
    let card = match form {
        Form::Typed(card) => Ok(card),
        Form::Bytes(bytes) => Card::from_bytes(bytes),
        Form::Text(text) => text.parse(),
        Form::Edited(card, at, len, piece) => {
            let mut text = card.to_string();
            let at = text.len().min(at.into());
            text.replace_range(at..text.len().min(at + usize::from(len)), piece);
            text.parse()
        }
        Form::Classic(name, records) => Card::from_classic(name, records).inspect(|card| {
            assert_eq!(Card::from_classic(name, &card.to_classic()).as_ref(), Ok(card));
        }),
    };
    card.iter().for_each(survives);
});
