//! The two GETs that a gateway answers although the server refused them. Both are opt-in.

use bytes::Bytes;
use corral_api::{GroupResource, GroupVersion, Request, Status, User, Verb};
use corral_scope::View;
use corral_upstream::{Body, JSON};
use corral_wire::Page;
use http::{HeaderMap, Response, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::Realm;
use crate::forward::relay;
use crate::gate::Caller;
use crate::view::{Views, accept, encoding_of};

/// A better answer to a request that got 403, if there is one.
pub(crate) async fn soften(
    realm: &Realm,
    views: &Views,
    caller: &Caller,
    request: &Request,
    headers: &HeaderMap,
) -> Result<Option<Response<Body>>, Status> {
    let (Verb::Get, Some(target)) = (request.verb, &request.target) else {
        return Ok(None);
    };
    let (Some(name), None) = (&target.name, &target.subresource) else {
        return Ok(None);
    };
    let user = caller.user().await?;
    if let Some(namespace) = &target.namespace
        && realm.directory.admits_missing(&user, namespace)
        && is_missing(realm, namespace).await?
    {
        return Err(Status::new(
            404,
            format!("namespaces {namespace:?} not found"),
        ));
    }
    let is_own = target.namespace.is_none() || target.resource.is_namespaces();
    if !is_own
        || realm
            .directory
            .view(&user, &target.resource, false)
            .is_none()
    {
        return Ok(None);
    }
    let found = views.resource(&caller.client, target).await?;
    if found.is_none_or(|resource| resource.namespaced) {
        return Ok(None);
    }
    let wanted = accept(headers)?.for_object();
    let shared = realm
        .shared_object(
            &user,
            &target.group_version(),
            &target.resource,
            name,
            &wanted,
        )
        .await?;
    Ok(shared.map(relay))
}

/// The index may lag, so the server is asked.
async fn is_missing(realm: &Realm, namespace: &str) -> Result<bool, Status> {
    let path = format!("/api/v1/namespaces/{}", segment(namespace));
    let _permit = realm.lending.acquire().await;
    let response = realm.own.read(&path, JSON, false).await?;
    Ok(response.status() == StatusCode::NOT_FOUND)
}

impl Realm {
    /// The cluster-scoped object `name`, if it exists and a rule shares it with `user`.
    pub(crate) async fn shared_object(
        &self,
        user: &User,
        version: &GroupVersion,
        resource: &GroupResource,
        name: &str,
        accept: &str,
    ) -> Result<Option<Response<Bytes>>, Status> {
        let portion = (self.directory).portion(user, resource, &View::Shared, name);
        if !portion.contains(name) {
            return Ok(None);
        }
        let (root, resource) = (version.path(), &resource.resource);
        let path = format!("{root}/{resource}/{}", segment(name));
        let _permit = self.lending.acquire().await;
        let response = self.own.read(&path, accept, false).await?;
        if response.status() != StatusCode::OK {
            return Ok(None);
        }
        let page = Page::of_object(encoding_of(response.headers())?, response.body())?;
        let [item] = &page.items[..] else {
            return Ok(None);
        };
        let object = page.shape.labelled(item)?;
        Ok((object.name == name && portion.shows(name, &object.labels)).then_some(response))
    }
}

fn segment(name: &str) -> impl std::fmt::Display {
    utf8_percent_encode(name, NON_ALPHANUMERIC)
}
