//! The store on DynamoDB.

use std::cell::RefCell;
use std::collections::HashMap;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::SdkError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValuesOnConditionCheckFailure};
use miniz_oxide::deflate::core::{
    CompressorOxide, TDEFLFlush, TDEFLStatus, compress_to_output, create_comp_flags_from_zip_params,
};

use super::Aws;
use super::aws::client_config;
use crate::ports::{
    Cause, Entries, Entry, Index, Item, Key, Mark, Put, Query, Store, StoreError, Version,
    max_document,
};
use crate::rules::time::Time;

type Attributes = HashMap<String, AttributeValue>;

/// Writes are billed by the kilobyte. A shorter document fits in one as it is, and stays readable.
const COMPRESS_ABOVE: usize = 700;

pub struct DynamoStore {
    pub(super) client: Client,
    pub(super) table: String,
}

impl DynamoStore {
    pub fn new(client: Client, table: String) -> Self {
        Self { client, table }
    }

    pub fn connect(aws: &Aws, table: String) -> Self {
        Self::new(
            Client::from_conf(client_config!(aws_sdk_dynamodb, aws, "DYNAMODB").build()),
            table,
        )
    }

    /// An index's name, partition key and sort key, as the template declares them.
    pub fn schema(index: Index) -> [&'static str; 3] {
        match index {
            Index::Due => ["due", "due_lane", "due_at"],
            Index::List => ["list", "list_name", "list_at"],
            Index::Alias => ["alias", "alias_name", "alias_at"],
        }
    }
}

pub(super) fn unavailable(error: impl Into<Cause>) -> StoreError {
    StoreError::Unavailable(error.into())
}

#[async_trait]
impl Store for DynamoStore {
    fn name(&self) -> Option<&str> {
        Some(&self.table)
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        let get = self.client.get_item().table_name(&self.table).consistent_read(true);
        let output = get.set_key(Some(key_attributes(key))).send().await.map_err(unavailable)?;
        output.item.map(read_item).transpose()
    }

    async fn put(&self, item: &Item, expected: Option<Version>) -> Result<Put, StoreError> {
        let put = self
            .client
            .put_item()
            .table_name(&self.table)
            .set_item(Some(item_attributes(item, max_document(expected))?))
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        let put = match expected {
            Some(Version(version)) => put
                .condition_expression("v = :v")
                .expression_attribute_values(":v", number(version)),
            None => put.condition_expression("attribute_not_exists(pk)"),
        };
        match put.send().await {
            Ok(_) => Ok(Put::Written),
            Err(SdkError::ServiceError(failure)) => match failure.into_err() {
                PutItemError::ConditionalCheckFailedException(conflict) => {
                    Ok(Put::Conflict(conflict.item.map(read_item).transpose()?))
                }
                error => Err(unavailable(error)),
            },
            Err(error) => Err(unavailable(error)),
        }
    }

    async fn query(&self, query: &Query) -> Result<Entries, StoreError> {
        let [index, group, at] = Self::schema(query.index);
        let start = query.after.as_ref().map(|entry| {
            let mut start = key_attributes(&entry.key);
            start.extend([
                (group.into(), text(&query.group)),
                (at.into(), number(entry.at.millis())),
            ]);
            start
        });
        let output = (self.client.query().table_name(&self.table).index_name(index))
            .key_condition_expression(format!("{group} = :group AND {at} <= :until"))
            .expression_attribute_values(":group", text(&query.group))
            .expression_attribute_values(":until", number(query.until.millis()))
            .set_exclusive_start_key(start)
            .limit(query.limit.into())
            .send()
            .await
            .map_err(unavailable)?;
        let entry = |row: &Attributes| {
            let entry = read_key(row).zip(read_number(row, at).map(Time::from_millis));
            entry.map(|(key, at)| Entry { at, key }).ok_or_else(not_ours)
        };
        Ok(Entries {
            entries: output.items().iter().map(entry).collect::<Result<_, _>>()?,
            next: output.last_evaluated_key().map(entry).transpose()?,
        })
    }
}

pub(super) fn text(value: &str) -> AttributeValue {
    AttributeValue::S(value.into())
}

fn number(value: impl ToString) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

fn key_attributes(key: &Key) -> Attributes {
    [("pk".into(), text(&key.pk)), ("sk".into(), text(&key.sk))].into()
}

fn deflate(bytes: &[u8]) -> Vec<u8> {
    thread_local! {
        // Kept, because mapping its tables afresh costs more than deflating a kilobyte does. A faster
        // level would cost more too: one write unit buys 20 ms of a function's CPU.
        static LEVEL_6: RefCell<Box<CompressorOxide>> = RefCell::new(Box::new(
            CompressorOxide::new(create_comp_flags_from_zip_params(6, 0, 0)),
        ));
    }
    let mut deflated = Vec::new();
    let (status, _) = LEVEL_6.with_borrow_mut(|compressor| {
        compressor.reset();
        compress_to_output(compressor, bytes, TDEFLFlush::Finish, |chunk| {
            deflated.extend_from_slice(chunk);
            true
        })
    });
    assert_eq!(status, TDEFLStatus::Done, "the output takes every chunk");
    deflated
}

fn item_attributes(item: &Item, limit: usize) -> Result<Attributes, StoreError> {
    let document = if item.document.len() > COMPRESS_ABOVE {
        let deflated = deflate(item.document.as_bytes());
        (deflated.len() <= limit)
            .then(|| AttributeValue::B(Blob::new(deflated)))
            .ok_or(StoreError::TooLarge)?
    } else {
        text(&item.document)
    };
    let mut attributes = key_attributes(&item.key);
    let mut set = |name: &str, value| attributes.insert(name.into(), value);
    set("v", number(item.version.0));
    set("format", number(item.format));
    set("doc", document);
    for index in Index::ALL {
        if let ([_, group, at], Some(mark)) = (DynamoStore::schema(index), item.mark(index)) {
            set(group, text(&mark.group));
            set(at, number(mark.at.millis()));
        }
    }
    if let Some(expires) = item.expires {
        set("expires", number(expires.seconds()));
    }
    Ok(attributes)
}

fn read_text(attributes: &Attributes, name: &str) -> Option<String> {
    attributes.get(name)?.as_s().ok().cloned()
}

fn read_number<T: std::str::FromStr>(attributes: &Attributes, name: &str) -> Option<T> {
    attributes.get(name)?.as_n().ok()?.parse().ok()
}

fn read_key(attributes: &Attributes) -> Option<Key> {
    Some(Key { pk: read_text(attributes, "pk")?, sk: read_text(attributes, "sk")? })
}

pub(super) fn read_item(mut attributes: Attributes) -> Result<Item, StoreError> {
    let document = match attributes.remove("doc") {
        Some(AttributeValue::S(text)) => Some(text),
        Some(AttributeValue::B(deflated)) => {
            let bytes = miniz_oxide::inflate::decompress_to_vec(deflated.as_ref());
            bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok())
        }
        _ => None,
    };
    let mark = |index| {
        let [_, group, at] = DynamoStore::schema(index);
        Some(Mark {
            group: read_text(&attributes, group)?,
            at: Time::from_millis(read_number(&attributes, at)?),
        })
    };
    let item = || {
        Some(Item {
            key: read_key(&attributes)?,
            version: Version(read_number(&attributes, "v")?),
            format: read_number(&attributes, "format")?,
            document: document?,
            due: mark(Index::Due),
            list: mark(Index::List),
            alias: mark(Index::Alias),
            expires: read_number(&attributes, "expires").map(Time::from_seconds),
        })
    };
    item().ok_or_else(not_ours)
}

fn not_ours() -> StoreError {
    unavailable("the table holds an item that paylatch did not write; was it edited by hand?")
}

#[cfg(test)]
mod tests {
    use super::deflate;

    #[test]
    fn a_document_deflates_the_same_whatever_came_before() {
        let mut dice = fastrand::Rng::with_seed(1);
        for length in [900, 400_000, 701, 70_000, 900] {
            let bytes: Vec<u8> = (0..length).map(|_| dice.u8(b'a'..=b'p')).collect();
            assert_eq!(deflate(&bytes), miniz_oxide::deflate::compress_to_vec(&bytes, 6));
        }
    }
}
