//! One cluster-scoped object of a shared view, read for a caller with the process's own account.

use bytes::Bytes;
use corral_api::{GroupResource, GroupVersion, Status, User};
use corral_scope::{View, ViewKey};
use corral_wire::Page;
use http::{Response, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{failure::encoding_of, views::registry::Views};

/// The object `name`, if it exists and is shared with `user`.
pub(crate) async fn get(
    views: &Views,
    user: &User,
    (version, resource): (&GroupVersion, &GroupResource),
    name: &str,
    accept: &str,
) -> Result<Option<Response<Bytes>>, Status> {
    let spec = (views.source()).spec(user, &ViewKey::named(resource, View::Shared, name));
    let Some(account) = (views.settings.own_account.as_ref()).filter(|_| spec.contains(name))
    else {
        return Ok(None);
    };
    let segment = utf8_percent_encode(name, NON_ALPHANUMERIC);
    let path = format!("{}/{}/{segment}", version.path(), resource.resource);
    let _permit = account.permits.acquire().await;
    let response = account.client.read(&path, accept, false).await?;
    if response.status() != StatusCode::OK {
        return Ok(None);
    }
    let page = Page::of_object(encoding_of(response.headers())?, response.body())?;
    let [item] = &page.items[..] else {
        return Ok(None);
    };
    let object = page.shape.labelled(item)?;
    Ok((object.name == name && spec.shows(name, &object.labels)).then_some(response))
}
