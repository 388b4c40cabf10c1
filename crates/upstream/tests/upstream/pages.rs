//! Lists that come in pages.

use corral_api::Query;
use corral_upstream::{ApiError, JSON};
use serde_json::json;

use crate::server::{HTTP2, Server, in_time, reply};

#[tokio::test]
async fn a_list_is_all_of_its_pages_or_an_error() {
    let server = Server::start(HTTP2, |request| {
        let query = Query::parse(request.uri().query().unwrap());
        let page = |items, next| {
            let metadata = json!({"resourceVersion": "7", "continue": next});
            reply(
                200,
                json!({"metadata": metadata, "items": items}).to_string(),
            )
        };
        match (query.text("labelSelector"), query.text("continue")) {
            (_, "") => page(json!([1, 2]), "a+b/="),
            // A selector can leave a page empty that is not the last.
            (_, "a+b/=") => page(json!(null), "c"),
            ("whole", "c") => page(json!([3]), ""),
            _ => reply(410, ""),
        }
    })
    .await;
    let client = server.client(json!({}));
    let list = |selector| {
        let query = Query::default().with("labelSelector", selector);
        in_time(client.list::<u8>("/numbers", query, JSON))
    };
    let whole = list("whole").await.unwrap();
    assert_eq!((whole.items, whole.version), (vec![1, 2, 3], "7".into()));
    assert!(matches!(list("expiring").await, Err(ApiError::Gone(_))));
}
