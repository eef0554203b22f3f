//! Usage, budgets and quotas.

use std::time::Duration;

use super::{Palette, Table, ago, count, elapsed, local_time, one_line};
use crate::{
    model::{BudgetUse, Quota, Usage, UsageReport, UsageRow},
    os,
};

/// Tokens, cost and working time.
pub fn cells(usage: &Usage, palette: Palette) -> [String; 3] {
    let cost = usage.cost.as_ref().map_or(palette.dim("-"), |cost| dollars(cost.amount));
    [count(usage.total_tokens), cost, elapsed(Duration::from_millis(usage.working_ms))]
}

pub fn dollars(amount: f64) -> String {
    let digits = if amount > 0.0 && amount < 0.1 { 4 } else { 2 };
    format!("${amount:.digits$}")
}

/// Such as "12.0k tokens, $0.31, 2m 10s".
pub fn sentence(usage: &Usage) -> String {
    let tokens = (usage.total_tokens > 0).then(|| format!("{} tokens", count(usage.total_tokens)));
    let cost = usage.cost.as_ref().map(|cost| dollars(cost.amount));
    let time = elapsed(Duration::from_millis(usage.working_ms));
    tokens.into_iter().chain(cost).chain([time]).collect::<Vec<_>>().join(", ")
}

pub fn report(report: &UsageReport, heading: &str, rows: &[UsageRow], palette: Palette) -> String {
    let mut table = Table::new(&[heading, "TOKENS", "COST", "TIME"], palette);
    for row in rows {
        table.row([one_line(&row.label, 80)].into_iter().chain(cells(&row.usage, palette)));
    }
    table.row([palette.bold("total")].into_iter().chain(cells(&report.total, palette)));
    let mut shown = table.to_string();
    let unpriced =
        report.by_agent.iter().filter(|it| it.usage.cost.is_none() && it.usage.total_tokens > 0);
    let unpriced: Vec<_> = unpriced.map(|row| one_line(&row.label, 64)).collect();
    if !unpriced.is_empty() {
        shown += &palette.dim(&format!("no cost is reported by {}", unpriced.join(", ")));
        shown += "\n";
    }
    if let Some(daily) = &report.daily_budget {
        shown += &format!("\n{}", budgets(std::slice::from_ref(daily), palette));
    }
    if !report.quotas.is_empty() {
        shown += &format!("\n{}", quotas(&report.quotas, palette));
    }
    shown
}

fn quotas(quotas: &[Quota], palette: Palette) -> String {
    let mut table = Table::new(&["ACCOUNT", "LIMIT", "USED", "RESETS", "AS OF"], palette);
    for quota in quotas {
        let used = match quota.used {
            _ if quota.resets_at.is_some_and(|at| at <= os::now()) => palette.dim("has reset"),
            _ if quota.reached => palette.bad("reached"),
            Some(part) => format!("{:.0}%", part * 100.0),
            None => palette.dim("-"),
        };
        let resets = quota.resets_at.map_or(palette.dim("-"), local_time);
        table.row([
            one_line(&quota.agent, 64),
            one_line(&quota.window, 64),
            used,
            resets,
            ago(quota.at),
        ]);
    }
    table.to_string()
}

pub fn budgets(budgets: &[BudgetUse], palette: Palette) -> String {
    let mut table = Table::new(&["BUDGET OF", "LIMIT", "USED"], palette);
    for budget in budgets {
        let used = match budget.check_left() {
            Ok(()) => sentence(&budget.used),
            Err(_) => palette.bad(&format!("{}: used up", sentence(&budget.used))),
        };
        let owner = budget.session.as_ref().map_or("today", |session| &session.name);
        table.row([owner.to_owned(), budget.budget.to_string(), used]);
    }
    table.to_string()
}
