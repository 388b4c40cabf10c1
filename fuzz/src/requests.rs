//! A request means the same however it is spelt, and what we send upstream means what we read.

use corral_api::{Accept, ListOptions, Query, Request, Target, Verb, WatchOptions, WatchStart};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode, utf8_percent_encode};

/// The input is `METHOD URI`, a line break, and an `Accept` header.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (line, accept) = text.split_once('\n').unwrap_or((&text, ""));
    let (method, uri) = line.split_once(' ').unwrap_or(("GET", line));
    let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
    let request = Request::parse(method, path, query);

    let decoded: Vec<u8> = percent_decode_str(path).collect();
    let escaped = percent_encode(&decoded, NON_ALPHANUMERIC).to_string();
    let respelt = Request::parse(method, &format!("/{escaped}/"), &request.query.to_string());
    assert_eq!(respelt, request);

    match &request.target {
        Some(target) => check_target(target, request.verb),
        None => assert!(!matches!(request.verb, Verb::List | Verb::Watch)),
    }
    check_options(&request.query);
    check_accept(accept);
}

fn check_target(target: &Target, verb: Verb) {
    let resource = target.resource.resource.as_str();
    if matches!(verb, Verb::List | Verb::DeleteCollection) {
        assert_eq!(target.name, None);
    }
    // These are also words of the path's own grammar, so they have no plain spelling.
    if matches!(resource, "" | "watch" | "namespaces") {
        return;
    }
    let segments = [
        &target.resource.group,
        &target.version,
        "namespaces",
        target.namespace.as_deref().unwrap_or_default(),
        resource,
        target.name.as_deref().unwrap_or_default(),
        target.subresource.as_deref().unwrap_or_default(),
    ];
    assert!(!segments.iter().any(|segment| segment.contains('/')));
    if target.namespace.is_none() && matches!(resource, "status" | "finalize") {
        return;
    }
    let segments = segments.map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string());
    let plain = Request::parse("GET", &format!("/apis/{}", segments.join("/")), "");
    assert_eq!(plain.target.as_ref(), Some(target));
}

fn check_options(query: &Query) {
    let rest = query.clone().without(ListOptions::PARAMETERS);
    match ListOptions::parse(query) {
        Ok(options) => {
            assert_ne!(options.limit, Some(0));
            let upstream = options.freshness.apply(rest).to_string();
            let read = ListOptions::parse(&Query::parse(&upstream));
            assert_eq!(read, Ok(ListOptions::whole(options.freshness)));
        }
        Err(status) => assert!(matches!(status.code, 400 | 422)),
    }
    match WatchOptions::parse(query) {
        Ok(options) => {
            if let WatchStart::After(revision) = options.start {
                assert_eq!(query.text("resourceVersion").parse(), Ok(revision.0));
            }
            let marks_the_end = matches!(options.start, WatchStart::StreamingList(_));
            assert!(options.bookmarks || !marks_the_end);
        }
        Err(status) => assert!(matches!(status.code, 400 | 422)),
    }
}

fn check_accept(header: &str) {
    match Accept::parse(header) {
        Ok(accept) => {
            for upstream in [accept.for_list(), accept.for_object()] {
                assert!(upstream.bytes().all(|byte| byte.is_ascii_graphic()));
                assert_eq!(Accept::parse(&upstream).as_ref(), Ok(&accept));
            }
        }
        Err(status) => assert_eq!(status.code, 406),
    }
}
