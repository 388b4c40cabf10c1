//! Users and groups as bindings and rules name them, and finding what concerns one caller.

use std::collections::{BTreeSet, HashMap};

use corral_api::User;

/// Whom a binding or a rule is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subject {
    /// A user, or a service account by its user name.
    User(String),
    /// The members of a group.
    Group(String),
}

impl Subject {
    /// The service account `name` of `namespace`.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self::User(format!("system:serviceaccount:{namespace}:{name}"))
    }
}

/// Things filed under their subjects. A lookup costs as much as the caller has groups.
#[derive(Debug)]
pub(crate) struct BySubject<T> {
    users: HashMap<String, BTreeSet<T>>,
    groups: HashMap<String, BTreeSet<T>>,
}

impl<T> Default for BySubject<T> {
    fn default() -> Self {
        Self {
            users: HashMap::new(),
            groups: HashMap::new(),
        }
    }
}

impl<T: Ord> BySubject<T> {
    pub(crate) fn insert(&mut self, subject: &Subject, item: T) {
        let (shelf, name) = self.shelf(subject);
        shelf.entry(name.to_owned()).or_default().insert(item);
    }

    pub(crate) fn remove(&mut self, subject: &Subject, item: &T) {
        let (shelf, name) = self.shelf(subject);
        if let Some(items) = shelf.get_mut(name)
            && items.remove(item)
            && items.is_empty()
        {
            shelf.remove(name);
        }
    }

    /// What is filed under `user` or any of their groups, each once.
    pub(crate) fn of(&self, user: &User) -> BTreeSet<&T> {
        let groups = user.groups.iter().filter_map(|name| self.groups.get(name));
        groups.chain(self.users.get(&user.name)).flatten().collect()
    }

    fn shelf<'a>(&mut self, subject: &'a Subject) -> (&mut HashMap<String, BTreeSet<T>>, &'a str) {
        match subject {
            Subject::User(name) => (&mut self.users, name),
            Subject::Group(name) => (&mut self.groups, name),
        }
    }
}
