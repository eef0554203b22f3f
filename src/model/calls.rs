//! Declares the calls of a port as plain values, each with the type of its answer.

/// Defines the enumerations `Call` and `Answer`, a struct for each call, and the trait `$port` that
/// ties a call to its answer.
macro_rules! calls {
    ($port:ident: $($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? } -> $answer:ty;)*) => {
        /// One kind of call, with the type of its answer.
        pub trait $port: Into<Call> {
            type Answer;

            /// Fails if `answer` is that of another kind of call.
            fn unpack(answer: Answer) -> $crate::model::Result<Self::Answer>;
        }

        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "a call is made once and moved once")]
        pub enum Call { $($name($name)),* }

        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
        #[allow(clippy::large_enum_variant, reason = "an answer is made once and moved once")]
        pub enum Answer { $($name($answer)),* }

        impl Call {
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => stringify!($name)),* }
            }
        }

        $(
            $(#[$doc])*
            #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
            pub struct $name { $(pub $field: $type),* }

            impl From<$name> for Call {
                fn from(call: $name) -> Self {
                    Self::$name(call)
                }
            }

            impl $port for $name {
                type Answer = $answer;

                fn unpack(answer: Answer) -> $crate::model::Result<$answer> {
                    match answer {
                        Answer::$name(answer) => Ok(answer),
                        _ => Err($crate::model::Error::new(
                            $crate::model::Code::Internal,
                            concat!(stringify!($name), " got the wrong kind of answer"),
                        )),
                    }
                }
            }
        )*
    };
}

pub(super) use calls;
