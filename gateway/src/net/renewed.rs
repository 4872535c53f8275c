//! A value made from files that are replaced while the gateway runs, such as a certificate.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::TlsError;

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Reads its files again when used, at most once a second, so it follows any way of replacing them.
#[derive(Debug)]
pub(super) struct Renewed<T, const N: usize> {
    paths: [PathBuf; N],
    parse: fn(&[Vec<u8>; N]) -> Result<T, String>,
    state: Mutex<State<T, N>>,
}

struct State<T, const N: usize> {
    value: Arc<T>,
    contents: [Vec<u8>; N],
    checked: Instant,
}

impl<T, const N: usize> Renewed<T, N> {
    pub(super) fn load(
        paths: [PathBuf; N],
        parse: fn(&[Vec<u8>; N]) -> Result<T, String>,
    ) -> Result<Self, TlsError> {
        let contents = read(&paths)?;
        let value = parse(&contents).map_err(|reason| TlsError::new(&paths, reason))?;
        let state = State {
            value: Arc::new(value),
            contents,
            checked: Instant::now(),
        };
        Ok(Self {
            paths,
            parse,
            state: Mutex::new(state),
        })
    }

    /// The newest valid value. If only one of two files has been replaced so far, the old value
    /// stays.
    pub(super) fn current(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.checked.elapsed() >= CHECK_EVERY {
            state.checked = Instant::now();
            if let Err(error) = self.renew(&mut state) {
                tracing::warn!("{error}; the previous certificate stays in use");
            }
        }
        Arc::clone(&state.value)
    }

    fn renew(&self, state: &mut State<T, N>) -> Result<(), TlsError> {
        let contents = read(&self.paths)?;
        if contents != state.contents {
            state.contents = contents;
            let value = (self.parse)(&state.contents);
            state.value = Arc::new(value.map_err(|reason| TlsError::new(&self.paths, reason))?);
            tracing::info!(files = ?self.paths, "certificate renewed");
        }
        Ok(())
    }
}

fn read<const N: usize>(paths: &[PathBuf; N]) -> Result<[Vec<u8>; N], TlsError> {
    let mut contents = [const { Vec::new() }; N];
    for (content, path) in contents.iter_mut().zip(paths) {
        let bytes = std::fs::read(path).map_err(|error| TlsError::new(&[path], error))?;
        *content = bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(&bytes)
            .to_vec();
    }
    Ok(contents)
}

/// Shows nothing: the contents may be a private key.
impl<T, const N: usize> std::fmt::Debug for State<T, N> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("State").finish_non_exhaustive()
    }
}
