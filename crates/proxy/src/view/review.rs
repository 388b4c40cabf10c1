//! Makes the server's answers to self reviews agree with what the views serve.

use corral_api::{GroupResource, ResourceAttributes, ResourceRule, Status, Verb};
use corral_scope::{FAN_OUT, Reader, View};
use corral_upstream::{Body, Client, JSON, full};
use corral_wire::review::Review;
use futures_util::{StreamExt, stream};
use http::{Response, header};

use super::{
    Views,
    failure::encoding_of,
    layout::{Layout, Split},
    tenants::Whose,
    viewpoint::Topic,
    whole::whole,
};
use crate::gate::Caller;

/// Which review a response answers.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Reviewed {
    Access,
    Rules,
}

impl Views {
    /// `response`, the server's answer to a review, changed where a view would answer otherwise.
    pub(crate) async fn amend(
        &self,
        caller: &Caller,
        kind: Reviewed,
        response: Response<Body>,
    ) -> Result<Response<Body>, Status> {
        let (whose, client) = (&self.scopes().whose(caller).await?, &caller.client);
        let encoding = encoding_of(response.headers())?;
        let (mut head, body) = whole(response).await?.into_parts();
        let review = Review {
            encoding,
            body: &body,
        };
        let amended = match kind {
            Reviewed::Access => match self.answer(whose, client, review.question()?).await? {
                Some(true) => review.with_answer(true, "served by kube-corral from its scope")?,
                Some(false) => review.with_answer(false, "")?,
                None => body,
            },
            Reviewed::Rules => review.with_rules(&self.added_rules(whose, client).await?)?,
        };
        head.headers.remove(header::CONTENT_LENGTH);
        Ok(Response::from_parts(head, full(amended)))
    }

    /// Whether we would serve what is asked. `None` where the server's answer stands.
    async fn answer(
        &self,
        whose: &Whose,
        client: &Client,
        asked: ResourceAttributes,
    ) -> Result<Option<bool>, Status> {
        let resource = GroupResource::new(&asked.group, &asked.resource);
        let view_if = |namespaced| self.scopes().view(&whose.user, &resource, namespaced);
        let verb = match asked.verb.as_str() {
            _ if !asked.subresource.is_empty() => return Ok(None),
            "get" if view_if(false) == Some(View::Derived) => return Ok(Some(true)),
            "get" if view_if(false) == Some(View::Shared) => Verb::Get,
            "list" => Verb::List,
            "watch" => Verb::Watch,
            _ => return Ok(None),
        };
        // While a group's discovery is down, so are its lists, and the server's answer is as good as any.
        let Ok(Some(found)) = self.catalog.find(client, &resource).await else {
            return Ok(None);
        };
        let in_namespace = !asked.namespace.is_empty();
        match view_if(found.namespaced) {
            _ if found.namespaced && verb == Verb::Get => Ok(None),
            Some(View::Shared) if verb == Verb::Get && !asked.name.is_empty() => {
                self.shares(whose, client, &resource, &asked.name).await
            }
            _ if found.namespaced && in_namespace => Ok(None),
            Some(View::Names(_) | View::Namespaces) if !asked.name.is_empty() => Ok(None),
            Some(view) => {
                let topic = Topic::named(&resource, view, &asked.name);
                self.serves(whose, client, verb, topic).await.map(Some)
            }
            // Some clients name a namespace beside a cluster-scoped resource, where it has no say.
            None if in_namespace && asked.name.is_empty() => client
                .can_i(&ResourceAttributes::new(verb, &resource))
                .await
                .map(Some),
            None => Ok(None),
        }
    }

    /// Yes if a gateway would answer a GET of the cluster-scoped object `name` itself.
    async fn shares(
        &self,
        whose: &Whose,
        client: &Client,
        resource: &GroupResource,
        name: &str,
    ) -> Result<Option<bool>, Status> {
        let versions = client.group_versions().await?;
        let preferred = versions.iter().find(|v| v.group == resource.group);
        let Some((realm, version)) = self.scopes().realm().zip(preferred) else {
            return Ok(None);
        };
        let shared = realm.shared_object(&whose.user, version, resource, name, JSON);
        Ok(shared.await?.map(|_| true))
    }

    /// Rules for the cluster-scoped reads that we serve. Those of a namespace are the server's.
    async fn added_rules(
        &self,
        whose: &Whose,
        client: &Client,
    ) -> Result<Vec<ResourceRule>, Status> {
        let scope = self.scope();
        let resources = match scope.policy().cluster_resources.as_slice() {
            [] if !self.scopes().is_ruled() => vec![GroupResource::new("", "namespaces")],
            _ => self.catalog.cluster_scoped(client).await?,
        };
        let mut rules = Vec::new();
        for resource in resources {
            let Some(view) = self.scopes().view(&whose.user, &resource, false) else {
                continue;
            };
            let mut verbs = Vec::from_iter(
                matches!(view, View::Derived | View::Shared).then(|| "get".to_owned()),
            );
            let topic = Topic {
                resource: resource.clone(),
                view,
                name: String::new(),
            };
            for verb in [Verb::List, Verb::Watch] {
                if self.serves(whose, client, verb, topic.clone()).await? {
                    verbs.push(verb.as_str().to_owned());
                }
            }
            if !verbs.is_empty() {
                let (api_groups, resources) = (vec![resource.group], vec![resource.resource]);
                rules.push(ResourceRule {
                    verbs,
                    api_groups,
                    resources,
                    resource_names: Vec::new(),
                });
            }
        }
        Ok(rules)
    }

    /// A view is served if the caller may read one of its parts, and each that is required.
    async fn serves(
        &self,
        whose: &Whose,
        client: &Client,
        verb: Verb,
        topic: Topic,
    ) -> Result<bool, Status> {
        if matches!(topic.view, View::Empty | View::Derived | View::Shared) {
            return Ok(true);
        }
        let (_, viewpoint) = self.tenants.enter(whose, client, topic)?;
        viewpoint
            .learn_reach(client, std::time::Duration::ZERO)
            .await?;
        let (layout, _) = viewpoint.layout();
        if layout.is_hopeless() {
            return Ok(false);
        }
        if (layout.parts.iter()).any(|part| layout.reader(part) != Reader::Caller) {
            return Ok(true);
        }
        let may = async |verb| may_read(client, &viewpoint.topic, &layout, verb).await;
        let by_watch = verb == Verb::List && layout.split == Split::NamespaceObjects;
        Ok(may(verb).await? || (by_watch && may(Verb::Watch).await?))
    }
}

async fn may_read(
    client: &Client,
    topic: &Topic,
    layout: &Layout,
    verb: Verb,
) -> Result<bool, Status> {
    let parts = layout.parts.iter();
    let actions = parts.map(|part| {
        (
            layout.requires(part),
            topic.action(verb, layout.split, part),
        )
    });
    let (required, optional): (Vec<_>, Vec<_>) = actions.partition(|(required, _)| *required);
    match (required.is_empty(), optional.is_empty()) {
        (true, true) => Ok(true),
        (true, false) => any_is(client, optional, true).await,
        (false, _) => Ok(!any_is(client, required, false).await?),
    }
}

/// Whether the server gives `answer` to any of `actions`.
async fn any_is(
    client: &Client,
    actions: Vec<(bool, ResourceAttributes)>,
    answer: bool,
) -> Result<bool, Status> {
    let questions: Vec<_> = actions
        .iter()
        .map(|(_, action)| client.can_i(action))
        .collect();
    let mut answers = stream::iter(questions).buffer_unordered(FAN_OUT);
    while let Some(allowed) = answers.next().await {
        if allowed? == answer {
            return Ok(true);
        }
    }
    Ok(false)
}
