//! The name in a handshake is the same wherever the stream is cut, and no byte is lost in reading it.

use futures_util::FutureExt;
use toolweir_net::tls::server_name;

pub fn check(input: &[u8]) {
    let [whole, cut] = [input.len(), input.len() % 97 % input.len().max(1)].map(|cut| {
        let (mut early, mut rest) = (input[..cut].to_vec(), &input[cut..]);
        let name = server_name(&mut rest, &mut early).now_or_never().unwrap();
        assert_eq!([&early, rest].concat(), input);
        name.ok()
    });
    // Rubbish after a whole handshake counts against it only if it has arrived by then.
    assert!(whole == cut || whole.is_none());
    assert!(
        cut.flatten().is_none_or(|name| name.bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()))
    );
}
