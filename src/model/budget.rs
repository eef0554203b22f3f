//! Limits on money, tokens and time, and whether a turn may go on under them.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;

use super::{Charge, Code, Error, Result, SessionName, Usage, head};

/// The most that may be used. It is read from amounts such as `5usd`, `2m-tokens` and `90m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Budget {
    /// US dollars.
    pub usd: Option<f64>,
    /// Tokens.
    pub tokens: Option<u64>,
    /// Working time.
    pub seconds: Option<u64>,
}

impl Budget {
    /// Each kind of amount may be given once.
    pub fn of<'a>(amounts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        amounts.into_iter().try_fold(Self::default(), |earlier, text| {
            let amount: Self = text.parse()?;
            let merged = earlier.with(amount);
            if merged.amounts().len() == earlier.amounts().len() {
                return Err(Error::invalid(format!("the budget has two amounts like `{text}`")));
            }
            Ok(merged)
        })
    }

    /// Whether it limits nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// With the amounts that `other` has in place of its own.
    pub fn with(self, other: Self) -> Self {
        Self {
            usd: other.usd.or(self.usd),
            tokens: other.tokens.or(self.tokens),
            seconds: other.seconds.or(self.seconds),
        }
    }

    /// Each amount as it is typed.
    pub fn amounts(&self) -> Vec<String> {
        let time = |seconds| humantime::format_duration(Duration::from_secs(seconds)).to_string();
        let tokens = |count: u64| match count {
            _ if count.is_multiple_of(1_000_000) => format!("{}m-tokens", count / 1_000_000),
            _ if count.is_multiple_of(1000) => format!("{}k-tokens", count / 1000),
            _ => format!("{count}-tokens"),
        };
        let usd = self.usd.map(|usd| format!("{usd}usd"));
        let time = self.seconds.map(|seconds| time(seconds).replace(' ', ""));
        [usd, self.tokens.map(tokens), time].into_iter().flatten().collect()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_unfit = self.usd.is_some_and(|usd| !(1e-6..=1e6).contains(&usd))
            || [self.tokens, self.seconds].contains(&Some(0));
        let message = "a budget is more than nothing, and at most a million dollars";
        if is_unfit { Err(Error::invalid(message)) } else { Ok(()) }
    }

    /// Whether any of its amounts is larger than the same kind of `other`.
    pub(crate) fn exceeds(&self, other: &Self) -> bool {
        fn more<T: PartialOrd>(own: Option<T>, other: Option<T>) -> bool {
            own.zip(other).is_some_and(|(own, other)| own > other)
        }
        more(self.usd, other.usd)
            || more(self.tokens, other.tokens)
            || more(self.seconds, other.seconds)
    }

    /// The amounts of it that `spent` has reached.
    fn reached_by(&self, spent: Charge) -> Self {
        let cost = spent.micro_usd.unwrap_or(0);
        Self {
            usd: self.usd.filter(|usd| cost >= Charge::micro_usd_of(*usd)),
            tokens: self.tokens.filter(|tokens| spent.tokens >= *tokens),
            seconds: self.seconds.filter(|seconds| spent.time().as_secs() >= *seconds),
        }
    }
}

impl FromStr for Budget {
    type Err = Error;

    /// Reads one amount.
    fn from_str(typed: &str) -> Result<Self> {
        let text = typed.trim().to_lowercase();
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|it| it.is_finite());
        let read = if let Some(usd) = text.strip_suffix("usd") {
            number(usd).map(|usd| Self { usd: Some(usd), ..Self::default() })
        } else if let Some(count) = text.strip_suffix("tokens") {
            let count = count.trim_end_matches(['-', ' ']);
            let scaled = [("k", 1e3), ("m", 1e6), ("b", 1e9), ("", 1.0)]
                .into_iter()
                .find_map(|(unit, scale)| Some(number(count.strip_suffix(unit)?)? * scale));
            scaled.map(|count| Self { tokens: Some(count.round() as u64), ..Self::default() })
        } else {
            // As typed, since `M` is months. A bare number could be any of the three kinds.
            let time = humantime::parse_duration(typed.trim()).ok();
            time.map(|time| Self { seconds: Some(time.as_secs()), ..Self::default() })
        };
        let typed = head(typed, 64);
        let unknown = format!("`{typed}` is not an amount such as 5usd, 2m-tokens or 90m");
        let budget = read.ok_or_else(|| Error::invalid(unknown))?;
        budget.check().map_err(|error| error.context(format_args!("`{typed}` is no budget")))?;
        Ok(budget)
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.amounts().join(", ").fmt(formatter)
    }
}

/// A budget as a request may give it.
#[cfg(feature = "server")]
#[derive(Serialize, utoipa::ToSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) enum BudgetInput {
    /// Amounts such as `5usd`, `2m-tokens` and `90m`.
    Amounts(Vec<String>),
    /// One amount.
    Amount(String),
    /// As responses give it.
    Fields(Budget),
}

impl<'de> Deserialize<'de> for Budget {
    /// From one amount, a list of them, or the object that it is written as.
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Fields {
            usd: Option<f64>,
            tokens: Option<u64>,
            seconds: Option<u64>,
        }
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let read = match Value::deserialize(from)? {
            Value::Null => Ok(Self::default()),
            object @ Value::Object(_) => {
                let Fields { usd, tokens, seconds } =
                    Fields::deserialize(object).map_err(D::Error::custom)?;
                let budget = Self { usd, tokens, seconds };
                budget.check().map(|()| budget)
            }
            Value::Array(list) => {
                Self::of(list.iter().map(text).collect::<Vec<_>>().iter().map(String::as_str))
            }
            one => text(&one).parse(),
        };
        read.map_err(|error| D::Error::custom(error.message))
    }
}

/// A budget, and how much of it is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct BudgetUse {
    /// The session that has it, for itself and its descendants. None for the day's.
    pub session: Option<SessionName>,
    /// The limits.
    pub budget: Budget,
    /// What counts against them.
    pub used: Usage,
}

/// A change to a session's budget, or to today's.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct SetBudget {
    /// Amounts that replace those of the same kind. They are totals, and what is used stays used.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = Option<BudgetInput>))]
    pub budget: Budget,
    /// Drop the other amounts.
    #[serde(default)]
    pub replace: bool,
}

impl SetBudget {
    pub(crate) fn applied_to(&self, former: Budget) -> Budget {
        if self.replace { self.budget } else { former.with(self.budget) }
    }
}

/// The figures that an agent is known not to report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Unreported {
    /// It says nothing of cost.
    pub cost: bool,
    /// It says nothing of tokens.
    pub tokens: bool,
}

impl Unreported {
    pub(crate) fn or(self, other: Self) -> Self {
        Self { cost: self.cost || other.cost, tokens: self.tokens || other.tokens }
    }
}

impl BudgetUse {
    fn title(&self) -> String {
        match self.session.as_ref().map(|session| session.name.as_str()) {
            None => "the daily budget".to_owned(),
            // The session is yet to be named.
            Some("") => "the budget".to_owned(),
            Some(name) => format!("the budget of `{name}`"),
        }
    }

    fn command(&self) -> String {
        format!("hostler budget {}", self.session.as_ref().map_or("--today", |it| &it.name))
    }

    /// Fails once any of its amounts is used up.
    pub(crate) fn check_left(&self) -> Result<()> {
        let reached = self.budget.reached_by(Charge::from(&self.used));
        if reached.is_empty() {
            return Ok(());
        }
        Err(Error::new(Code::BudgetReached, format!("{} ({reached}) is used up", self.title()))
            .with_hint(format!("`{} AMOUNT` raises it, and the work goes on", self.command())))
    }

    /// Fails if it could not hold the `agent`. The day's budget is for all kinds of agent, so there
    /// it is enough that one of its amounts does.
    pub(crate) fn check_measurable(&self, agent: &str, unreported: Unreported) -> Result<()> {
        let Budget { usd, tokens, seconds } = self.budget;
        let blind = Budget {
            usd: usd.filter(|_| unreported.cost),
            tokens: tokens.filter(|_| unreported.tokens),
            seconds: None,
        };
        let is_held = seconds.is_some() || blind != self.budget;
        if blind.is_empty() || (self.session.is_none() && is_held) {
            return Ok(());
        }
        let what = if blind.usd.is_some() { "cost" } else { "tokens" };
        let message =
            format!("`{agent}` reports no {what}, so {} ({blind}) cannot hold it", self.title());
        let other = if unreported.tokens { "2h" } else { "2m-tokens" };
        let hint = match &self.session {
            Some(session) if session.name.is_empty() => {
                format!("give a budget such as `{other}` instead")
            }
            Some(_) => format!(
                "give a budget such as `{other}` instead; `{} {other} --replace` changes one that is set",
                self.command()
            ),
            None => format!("add an amount such as `{other}` to `daily_budget`"),
        };
        Err(Error::new(Code::BudgetUnmeasurable, message).with_hint(hint))
    }

    pub(crate) fn time_left(&self) -> Option<Duration> {
        let used = Duration::from_millis(self.used.working_ms);
        self.budget.seconds.map(|seconds| Duration::from_secs(seconds).saturating_sub(used))
    }
}

/// All that a session's turn is held to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Allowance {
    /// Its own, its ancestors' and the day's.
    pub budgets: Vec<BudgetUse>,
    pub agent: String,
    pub unreported: Unreported,
}

impl Allowance {
    pub fn check_measurable(&self) -> Result<()> {
        self.budgets.iter().try_for_each(|it| it.check_measurable(&self.agent, self.unreported))
    }

    pub fn check(&self) -> Result<()> {
        self.budgets.iter().try_for_each(BudgetUse::check_left)?;
        self.check_measurable()
    }
}

impl Code {
    /// Whether a change to a budget may mend it.
    pub(crate) fn is_of_budget(self) -> bool {
        matches!(self, Self::BudgetReached | Self::BudgetUnmeasurable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_type_them() {
        for (typed, shown) in [
            ("5usd", "5usd"),
            (" 0.50 USD ", "0.5usd"),
            ("2m-tokens", "2m-tokens"),
            ("1.5M tokens", "1500k-tokens"),
            ("1234tokens", "1234-tokens"),
            ("90m", "1h30m"),
            ("1h 30m", "1h30m"),
        ] {
            let budget: Budget = typed.parse().unwrap();
            assert_eq!(budget.to_string(), shown);
            assert_eq!(shown.parse(), Ok(budget));
        }
    }

    #[test]
    fn an_amount_that_could_be_misread_is_refused() {
        for typed in [
            "",
            "5",
            "$5",
            "5eur",
            "0usd",
            "-1usd",
            "nanusd",
            "infusd",
            "-5-tokens",
            "tokens",
            "0s",
        ] {
            assert_eq!(typed.parse::<Budget>().unwrap_err().code, Code::InvalidRequest, "{typed}");
        }
        assert!(Budget::of(["5usd", "1h", "6usd"]).unwrap_err().message.contains("two amounts"));
    }

    #[test]
    fn the_days_budget_holds_an_agent_by_any_amount_and_a_sessions_by_all() {
        let no_cost = Unreported { cost: true, tokens: false };
        let holds = |is_daily: bool, amounts: &[&str]| {
            let session =
                (!is_daily).then(|| SessionName { id: String::from("a").into(), name: "a".into() });
            let budget = Budget::of(amounts.iter().copied()).unwrap();
            let used = Usage::default();
            BudgetUse { session, budget, used }.check_measurable("x", no_cost).is_ok()
        };
        assert!(holds(true, &["5usd", "1k-tokens"]) && holds(true, &["5usd", "1h"]));
        assert!(holds(false, &["1k-tokens", "1h"]));
        assert!(!holds(true, &["5usd"]) && !holds(false, &["5usd", "1k-tokens"]));
    }
}
