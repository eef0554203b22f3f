use base64::Engine;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::{Error, Result, limits};

/// What a turn asks. In JSON it is a string or a list of content blocks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Prompt(pub Vec<Block>);

/// One part of a prompt, spelt as ACP and MCP spell it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Block {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// A picture.
    Image(Media),
    /// A sound.
    Audio(Media),
    /// A file that the agent opens itself.
    ResourceLink {
        /// Where it is.
        uri: String,
        /// What to call it.
        name: String,
    },
    /// A file's content.
    Resource {
        /// The file.
        resource: Resource,
    },
}

/// An image or a sound.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Media {
    /// The bytes, in base64.
    pub data: String,
    /// Such as `image/png`.
    #[serde(alias = "mime_type")]
    pub mime_type: String,
}

/// A file's content, as either `text` or `blob`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resource {
    /// Where it came from.
    pub uri: String,
    /// Its media type.
    #[serde(default, alias = "mime_type", skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// Its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its bytes, in base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blob: Option<String>,
}

/// How the transcript lists a block that is not text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Attachment {
    /// A URI, or the media type of an image or sound.
    pub name: String,
    /// Its size as sent.
    pub bytes: usize,
}

impl Prompt {
    /// The text blocks, one after another.
    pub fn text(&self) -> String {
        let texts = self.0.iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// The other blocks.
    pub fn attachments(&self) -> Vec<Attachment> {
        let attachment = |block: &Block| {
            let name = match block {
                Block::Text { .. } => return None,
                Block::Image(media) | Block::Audio(media) => &media.mime_type,
                Block::ResourceLink { uri, .. } => uri,
                Block::Resource { resource } => &resource.uri,
            };
            Some(Attachment { name: name.clone(), bytes: block.bytes() })
        };
        self.0.iter().filter_map(attachment).collect()
    }

    pub(crate) fn check(&self) -> Result<()> {
        let blank = |block: &Block| matches!(block, Block::Text { text } if text.trim().is_empty());
        if self.0.iter().all(blank) {
            return Err(Error::invalid("the prompt is empty"));
        }
        let bytes = self.0.iter().map(Block::bytes).sum();
        if bytes > limits::PROMPT_BYTES {
            return Err(Error::too_large("the prompt", bytes, limits::PROMPT_BYTES)
                .with_hint("put the material in a file and name the file in the prompt"));
        }
        self.0.iter().try_for_each(Block::check)
    }
}

impl Block {
    fn bytes(&self) -> usize {
        match self {
            Self::Text { text } => text.len(),
            Self::Image(media) | Self::Audio(media) => media.data.len() + media.mime_type.len(),
            Self::ResourceLink { uri, name } => uri.len() + name.len(),
            Self::Resource { resource: Resource { uri, mime_type, text, blob } } => {
                uri.len()
                    + [mime_type, text, blob].into_iter().flatten().map(String::len).sum::<usize>()
            }
        }
    }

    fn check(&self) -> Result<()> {
        let encoded = match self {
            Self::Image(media) | Self::Audio(media) => &media.data,
            Self::Resource { resource } => match (&resource.text, &resource.blob) {
                (Some(_), None) => return Ok(()),
                (None, Some(blob)) => blob,
                _ => return Err(Error::invalid("a resource needs either `text` or `blob`")),
            },
            _ => return Ok(()),
        };
        match base64::engine::general_purpose::STANDARD.decode(encoded) {
            Ok(_) => Ok(()),
            Err(error) => Err(Error::invalid(format!("an attachment is not base64: {error}"))),
        }
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self(vec![Block::Text { text }])
    }
}

// By hand, because an untagged enum would hide which block is wrong and why.
impl<'de> Deserialize<'de> for Prompt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrBlocks;

        impl<'de> de::Visitor<'de> for TextOrBlocks {
            type Value = Prompt;

            fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str("a string or a list of content blocks")
            }

            fn visit_str<E>(self, text: &str) -> Result<Prompt, E> {
                Ok(text.into())
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, blocks: A) -> Result<Prompt, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(blocks)).map(Prompt)
            }
        }

        deserializer.deserialize_any(TextOrBlocks)
    }
}

#[cfg(feature = "server")]
mod schema {
    use utoipa::{
        PartialSchema, ToSchema,
        openapi::{OneOfBuilder, Ref, RefOr, Schema, schema::Array},
    };

    use super::{Block, Prompt};

    impl PartialSchema for Prompt {
        fn schema() -> RefOr<Schema> {
            let blocks = Array::new(Ref::from_schema_name(Block::name()));
            Schema::OneOf(OneOfBuilder::new().item(String::schema()).item(blocks).build()).into()
        }
    }

    impl ToSchema for Prompt {
        fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
            schemas.push((Block::name().into(), Block::schema()));
            Block::schemas(schemas);
        }
    }
}
