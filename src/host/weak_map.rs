use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, Weak},
};

use super::lock;

/// Shared values that exist only while someone holds them.
pub struct WeakMap<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Default> WeakMap<K, V> {
    pub fn get(&self, key: &K) -> Arc<V> {
        let mut map = lock(&self.0);
        if let Some(value) = map.get(key).and_then(Weak::upgrade) {
            return value;
        }
        // Clearing out just before the map would grow costs a constant time per entry.
        if map.len() == map.capacity() {
            map.retain(|_, value| value.strong_count() > 0);
        }
        let value = Arc::<V>::default();
        map.insert(key.clone(), Arc::downgrade(&value));
        value
    }

    pub fn for_each(&self, each: impl Fn(&V)) {
        lock(&self.0).values().filter_map(Weak::upgrade).for_each(|value| each(&value));
    }
}
