//! What the daemon is doing for a session, and what it waits for.

use serde_json::Value;

use super::{Api, Sandbox, eventually};

impl Sandbox {
    /// Waits for an operation of this kind whose activity is of this kind.
    #[track_caller]
    pub fn until_operation(&self, kind: &str, activity: &str) -> Value {
        eventually(&format!("a {kind} that is {activity}"), || {
            let running = Api::of(self).get("/v1/operations").expect(200);
            let is_it = |one: &&Value| one["kind"] == kind && one["activity"]["kind"] == activity;
            running.as_array().unwrap().iter().find(is_it).cloned()
        })
    }

    /// Waits until the listing shows this kind of activity for the session.
    #[track_caller]
    pub fn until_activity(&self, session: &str, activity: &str) -> Value {
        eventually(&format!("`{session}` to be {activity}"), || {
            let listed = self.json(&["ls"]);
            let found = listed.as_array().unwrap().iter().find(|one| one["name"] == session)?;
            Some(found["activity"].clone()).filter(|shown| shown["kind"] == activity)
        })
    }

    #[track_caller]
    pub fn until_no_operation(&self) {
        eventually("every operation to end", || {
            let running = Api::of(self).get("/v1/operations").expect(200);
            running.as_array().unwrap().is_empty().then_some(())
        });
    }
}
