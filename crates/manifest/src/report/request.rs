//! `request.md`: what the tenant sends to the admin. The decision comes first, the detail after.

use corral_rbac::{PolicyRule, Right, builtin};

use super::{
    Items, Report, Verdict, reads_secrets,
    text::{self, block, code, plural, under},
};
use crate::yaml;

impl Report {
    /// The request to the admin, in Markdown.
    pub fn markdown(&self) -> String {
        let sections = [
            ("", self.opening()),
            ("Ways out", self.ways_out()),
            ("A scope that changes by itself", self.moving_scope()),
            ("What to apply", self.to_apply()),
            ("Your existing role", self.existing_role()),
            ("Rights that you grant", self.grants()),
            ("Good to know", self.warnings()),
            ("If it is already installed", self.conversion()),
            ("What was dropped", self.drops()),
            ("The sidecar for pods made later", self.snippets()),
        ];
        let mut paragraphs = vec![format!(
            "# Request: an install in {}",
            code([&self.options.namespace])
        )];
        for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
            paragraphs.extend((!title.is_empty()).then(|| format!("## {title}")));
            paragraphs.extend(body);
        }
        paragraphs.join("\n\n") + "\n"
    }

    fn opening(&self) -> Vec<String> {
        let meaning = match self.verdict() {
            Verdict::Confined => "It holds no right outside its scope.",
            Verdict::ReadsClusterObjects => {
                "Outside its scope it holds only the rights listed below, none of which changes what others rely on."
            }
            Verdict::ClusterWide => "It acts in every namespace, with the rights listed below.",
            Verdict::CanEscape => {
                "Grant this only if you trust the tenant with the ways out below."
            }
        };
        let ask = match self.asked() {
            0 if self.options.cluster_role.is_some() => {
                "only what is under \"Your existing role\"".into()
            }
            0 => "nothing".into(),
            count => format!("{} in `admin.yaml`", plural(count, "object")),
        };
        let holders = || self.holders.values();
        let secrets = if holders().any(|holder| reads_secrets(&holder.cluster)) {
            "**yes**"
        } else if holders().any(|holder| reads_secrets(&holder.before)) {
            "no; unconfined, it could"
        } else {
            "no"
        };
        let basis = if self.is_bundle {
            "not needed; OLM installs `bundle/`, after you apply `admin.yaml`"
        } else if self.assumed {
            "assumed to be the built-in `admin` role in each namespace; no cluster was asked"
        } else {
            "read from the cluster"
        };
        vec![
            format!("**Verdict: {}.** {meaning}", self.verdict()),
            format!(
                "- Scope: {}\n- Holds a right to read Secrets cluster-wide: {secrets}\n- Asked of you: {ask}\n- {} {}\n- Gets the sidecar: {}\n- Her own rights: {basis}",
                code(self.reach()),
                if self.is_bundle {
                    "The bundle holds:"
                } else {
                    "The tenant applies:"
                },
                plural(self.tenant_objects, "object"),
                plural(self.sidecars.len(), "workload"),
            ),
        ]
    }

    fn ways_out(&self) -> Vec<String> {
        let each = self.escapes.iter().map(|escape| {
            format!(
                "**It can {}.** {}\n{}",
                escape.title,
                escape.why,
                block("text", &escape.rules)
            )
        });
        let remedy = (!self.escapes.is_empty()
            && !self.options.strict
            && !self.options.cluster_wide)
            .then(|| "`--strict` drops these; the install may then need your help to work.".into());
        each.chain(remedy).collect()
    }

    fn to_apply(&self) -> Vec<String> {
        if self.asks.is_empty() {
            return Vec::new();
        }
        let mut body = vec![block("sh", ["kubectl apply --server-side -f admin.yaml"])];
        if self.applies_twice {
            body.push(
                "Run it twice: the first run adds the CRDs that other objects in the file need."
                    .into(),
            );
        }
        let rows = self.asks.iter().map(|(reason, items)| {
            format!("- {}:\n  {}", reason.text(), self.listing(items).join("; "))
        });
        body.push(rows.collect::<Vec<_>>().join("\n"));
        if self.offers_custom_resources {
            body.push("To give the operator work, the tenant needs rights on its custom resources. `--custom-resources-to user:NAME` adds a Role for that in her namespaces only.".into());
        }
        body
    }

    /// The input's objects by name, and ours by number: the next sections say what those grant.
    fn listing(&self, items: &Items) -> Vec<String> {
        let prefix = format!("corral:{}:", self.options.namespace);
        let (mut theirs, mut ours) = (items.clone(), Vec::new());
        for (kind, names) in &mut theirs {
            let generated = names.extract_if(.., |name, _| name.starts_with(&prefix));
            let count: usize = generated
                .map(|(_, namespaces)| namespaces.len().max(1))
                .sum();
            ours.extend((count > 0).then(|| plural(count, kind)));
        }
        let ours = (!ours.is_empty())
            .then(|| format!("{} named {}", ours.join(" and "), code([prefix + "…"])));
        ours.into_iter()
            .chain(text::items(&theirs).iter().map(|line| code([line])))
            .collect()
    }

    fn existing_role(&self) -> Vec<String> {
        let Some(role) = &self.options.cluster_role else {
            return Vec::new();
        };
        let read = match builtin::cluster_role(role) {
            Some(_) => "The verdict takes it to hold what Kubernetes puts in it.",
            None => "It went unread, so the verdict covers only the rights named here.",
        };
        let mut body = vec![format!(
            "The accounts are bound to {} in each namespace of the scope, and each gets all that it holds. {read}",
            code([role])
        )];
        if !self.existing_role_needs.is_empty() {
            let rules: Vec<_> = self
                .existing_role_needs
                .to_rules()
                .iter()
                .map(PolicyRule::to_value)
                .collect();
            let rules = yaml::to_string(&serde_json::json!({"rules": rules}));
            body.push(format!("It must hold:\n{}", block("yaml", rules.lines())));
        }
        if !self.to_add_by_hand.is_empty() {
            let objects = yaml::write(&self.to_add_by_hand);
            body.push(format!(
                "No RoleBinding can grant cluster-scoped rights. Add these for them:\n{}",
                block("yaml", objects.lines())
            ));
        }
        body
    }

    fn grants(&self) -> Vec<String> {
        let mut body = Vec::new();
        let granted = self
            .holders
            .iter()
            .map(|(subject, holder)| (subject, (&holder.cluster, &holder.local, &holder.scoped)));
        for (who, (cluster, local, scoped)) in self.alike(granted) {
            let local = local
                .iter()
                .map(|(namespace, rights)| (format!("in {namespace}"), rights));
            let places = [("cluster-wide".to_owned(), cluster)]
                .into_iter()
                .chain(local)
                .chain([("in the scope".into(), scoped)]);
            let lines: Vec<_> = places
                .flat_map(|(place, rights)| under(&place, rights))
                .collect();
            body.extend(
                (!lines.is_empty()).then(|| format!("{}\n{}", code([who]), block("text", lines))),
            );
        }
        if !body.is_empty() {
            let mut gain = "The tenant can mint the tokens of accounts in her namespaces, so she gains all that they get. Roles that she makes herself are not listed.".to_owned();
            if self
                .granted_by_admin()
                .any(|rights| rights.covers(&Right::new("update", "", "resourcequotas")))
            {
                gain.push_str(" These let her edit her namespaces' quotas.");
            }
            body.insert(0, gain);
        }
        for (who, rights) in self.alike(&self.given) {
            body.push(format!(
                "{} (the tenant)\n{}",
                code([who]),
                block("text", under("in the scope", rights))
            ));
        }
        body
    }

    fn warnings(&self) -> Vec<String> {
        let rows: Vec<_> = self
            .cautions
            .iter()
            .map(|(caution, about)| format!("- {}: {}", caution.text(), code(about)))
            .collect();
        Vec::from_iter((!rows.is_empty()).then(|| rows.join("\n")))
    }

    fn drops(&self) -> Vec<String> {
        let mut body = Vec::new();
        for (reason, items) in &self.left_out {
            body.push(format!(
                "Left out, since only an admin can apply them. {}:\n{}",
                reason.text(),
                block("text", text::items(items))
            ));
        }
        let unbound: Vec<_> = self
            .unread
            .keys()
            .filter(|(_, bound)| !bound)
            .map(|(role, _)| role)
            .collect();
        if !unbound.is_empty() {
            body.push(format!(
                "Bindings to roles that went unread (--strict): {}",
                code(unbound)
            ));
        }
        for (why, rights) in &self.dropped {
            let lines = self
                .alike(rights)
                .into_iter()
                .flat_map(|(who, rights)| under(&who, rights));
            body.push(format!("{}:\n{}", why.text(), block("text", lines)));
        }
        body
    }

    fn snippets(&self) -> Vec<String> {
        let each = self.snippets.iter().map(|(snippet, accounts)| {
            let who = code(accounts.iter().map(ToString::to_string));
            format!(
                "Merge this into the pod spec for {who}; `app` stands for each container.\n{}",
                block("yaml", snippet.lines())
            )
        });
        each.collect()
    }
}
