//! Finding the bindings and rules that concern one caller.

use std::collections::{BTreeSet, HashMap};

use corral_api::{Subject, User};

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
        let name = subject.name().into_owned();
        self.map_for(subject).entry(name).or_default().insert(item);
    }

    pub(crate) fn remove(&mut self, subject: &Subject, item: &T) {
        let (map, name) = (self.map_for(subject), subject.name());
        if let Some(items) = map.get_mut(&*name)
            && items.remove(item)
            && items.is_empty()
        {
            map.remove(&*name);
        }
    }

    /// What is filed under `user` or any of their groups, each once.
    pub(crate) fn of(&self, user: &User) -> BTreeSet<&T> {
        let groups = user.groups.iter().filter_map(|name| self.groups.get(name));
        groups.chain(self.users.get(&user.name)).flatten().collect()
    }

    fn map_for(&mut self, subject: &Subject) -> &mut HashMap<String, BTreeSet<T>> {
        match subject {
            Subject::Group(_) => &mut self.groups,
            _ => &mut self.users,
        }
    }
}
