//! Only finished, checked work lands, in repositories as people really have them.

mod checking;
mod damage;
mod inspection;
mod merged;
mod part_way;
mod property;
mod repositories;
mod reuse;
mod together;
