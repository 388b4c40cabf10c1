//! The ways to a server: prefixes, names and proxies.

use corral_upstream::Client;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::server::{HTTP2, Server, header, in_time, reply, text};

fn client(server: &Server, cluster: Value) -> Client {
    Client::own(&server.config(cluster, json!({})))
}

#[tokio::test]
async fn a_prefix_goes_before_the_path_and_compression_can_be_off() {
    let server = Server::start(HTTP2, |request| {
        let path = request.uri().path_and_query().unwrap();
        reply(
            200,
            format!("{path} {}", header(request, "accept-encoding")),
        )
    })
    .await;
    let url = format!("https://{}/k8s/c-1/", server.address);
    assert_eq!(
        text(&client(&server, json!({"server": url})), "/a//%62?c").await,
        "/k8s/c-1/a//%62?c gzip"
    );
    assert_eq!(
        text(&client(&server, json!({"disable-compression": true})), "/").await,
        "/ "
    );
}

#[tokio::test]
async fn a_certificate_that_is_its_own_authority_must_be_the_known_one_and_have_the_name() {
    let server = Server::start(HTTP2, |_| reply(200, "hello")).await;
    let other = Server::start(HTTP2, |_| reply(200, "hello")).await;
    assert_eq!(
        text(
            &client(&server, json!({"tls-server-name": "api.test"})),
            "/"
        )
        .await,
        "hello"
    );
    for cluster in [
        json!({"tls-server-name": "other.test"}),
        json!({"certificate-authority": other.path("ca.crt")}),
    ] {
        let fault = client(&server, cluster)
            .read("/", "*/*", false)
            .await
            .unwrap_err();
        assert!(fault.message.contains("certificate"), "{fault}");
    }
}

#[tokio::test]
async fn a_rotated_authority_file_counts_for_new_connections_and_a_broken_one_is_ignored() {
    let server = Server::start(HTTP2, |_| reply(200, "hello")).await;
    let other = Server::start(HTTP2, |_| reply(200, "hello")).await;
    let [right, wrong] =
        [&server, &other].map(|s| std::fs::read_to_string(s.path("ca.crt")).unwrap());
    server.write("ca.crt", &wrong);
    let config = server.config(json!({}), json!({}));
    for (pem, trusted) in [
        (&*wrong, false),
        (&right, true),
        (&right[..40], true),
        (&wrong, false),
    ] {
        server.write("ca.crt", pem);
        let outcome = Client::own(&config).read("/", "*/*", false).await;
        assert_eq!(outcome.is_ok(), trusted, "{outcome:?}");
    }
}

trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

async fn expect(stream: &mut impl Io, bytes: &[u8], answer: &[u8]) {
    let mut received = vec![0; bytes.len()];
    stream.read_exact(&mut received).await.unwrap();
    assert_eq!(received, bytes);
    stream.write_all(answer).await.unwrap();
}

async fn handshake(scheme: &str, mut stream: &mut impl Io) {
    if scheme == "socks5" {
        expect(stream, b"\x05\x01\x02", b"\x05\x02").await;
        expect(stream, b"\x01\x01u\x01p", b"\x01\x00").await;
        return expect(
            stream,
            b"\x05\x01\x00\x03\x08api.test\x01\xbb",
            b"\x05\x00\x00\x01\0\0\0\0\0\0",
        )
        .await;
    }
    let (mut reader, mut head) = (BufReader::new(&mut stream), String::new());
    while reader.read_line(&mut head).await.unwrap() > 2 {}
    assert!(
        head.starts_with("CONNECT api.test:443 ") && head.contains("Basic dTpw"),
        "{head}"
    );
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
}

#[tokio::test]
async fn each_kind_of_proxy_is_given_its_password_and_the_servers_name() {
    let server = Server::start(HTTP2, |_| reply(200, "hello")).await;
    for scheme in ["http", "https", "socks5"] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://u:p@{}", listener.local_addr().unwrap());
        let (tls, address) = (server.tls.clone(), server.address);
        tokio::spawn(async move {
            let (socket, _) = listener.accept().await.unwrap();
            let mut near: Box<dyn Io> = match scheme {
                "https" => Box::new(tls.accept(socket).await.unwrap()),
                _ => Box::new(socket),
            };
            in_time(handshake(scheme, &mut near)).await;
            let mut far = TcpStream::connect(address).await.unwrap();
            tokio::io::copy_bidirectional(&mut near, &mut far).await
        });
        let cluster = json!({"server": "https://api.test", "proxy-url": url});
        assert_eq!(
            text(&client(&server, cluster), "/").await,
            "hello",
            "{scheme}"
        );
    }
}

#[tokio::test]
async fn a_malformed_path_is_a_bad_request_and_is_not_sent() {
    let server = Server::start(HTTP2, |_| reply(200, "")).await;
    for path in ["*", "/a/%zz", "/a%2"] {
        let fault = client(&server, json!({})).read(path, "*/*", false).await;
        assert_eq!(fault.unwrap_err().code, 400, "{path}");
    }
    assert_eq!(server.connections(), 0);
}
