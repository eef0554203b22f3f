//! The operations on places. A workspace on another node is whole in its mirror at home, so a lost
//! pod, an idle one, a move and a restore all come to the same: it has no place, and is given one
//! when it is next needed.

mod examine;
mod moving;
mod provision;
mod tend;

pub(crate) use self::{examine::Examine, moving::Move, provision::Provision, tend::Tend};
