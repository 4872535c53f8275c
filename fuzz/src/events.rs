//! The event reader: where a stream's writes were split makes no difference, and its bound holds.

use bytes::Bytes;
use toolward_protocol::{Event, EventReader, STREAM_END, encode_event};

const LIMIT: usize = 64;

pub fn check(input: &[u8]) {
    let Some((&size, stream)) = input.split_first() else {
        return;
    };
    let size = usize::from(size % 32) + 1;
    let whole = read(stream, usize::MAX, usize::MAX);
    assert_eq!(read(stream, size, usize::MAX), whole);

    let (bounded, _) = read(stream, size, LIMIT);
    assert!(whole.0.starts_with(&bounded));
    assert!(bounded.iter().all(|event| event.data.len() <= LIMIT));

    for event in whole.0.iter().filter(|event| !event.data.contains(&b'\n')) {
        if let Ok(data) = std::str::from_utf8(&event.data) {
            let (again, _) = read(&encode_event(&event.name, data), size, usize::MAX);
            assert_eq!(again, std::slice::from_ref(event));
        }
    }
}

/// The events before the first oversized event, and the id to resume from.
fn read(stream: &[u8], size: usize, limit: usize) -> (Vec<Event>, Option<String>) {
    let (mut reader, mut events) = (EventReader::new(limit), Vec::new());
    let chunks = stream.chunks(size).map(Bytes::copy_from_slice);
    for mut chunk in chunks.chain([STREAM_END]) {
        loop {
            match reader.next(&mut chunk) {
                Ok(Some(event)) => events.push(event),
                Ok(None) => break,
                Err(_) => return (events, None),
            }
        }
        assert!(reader.buffered() <= limit.saturating_add(LIMIT));
    }
    (events, reader.last_id)
}
