//! The messages of Milvus's gRPC API, with only the fields that are used. The numbers are those of
//! `common.proto`, `schema.proto` and `milvus.proto` in milvus-io/milvus-proto.
//!
//! A consistency level that is left out is Strong, so every server reads what any other has written.

use prost::Message;

pub(super) const INT64: i32 = 5;
pub(super) const VARCHAR: i32 = 21;
pub(super) const FLOAT_VECTOR: i32 = 101;
pub(super) const BOOLEAN_EXPRESSION: i32 = 1;
pub(super) const NOT_EXIST: i32 = 0;
pub(super) const NOT_LOADED: i32 = 1;
pub(super) const LOADED: i32 = 3;

/// Every reply is a status, or has one as its first field.
pub(super) trait Reply: Message + Default + 'static {
    fn status(&self) -> Option<&Status>;
}

impl Reply for Status {
    fn status(&self) -> Option<&Status> {
        Some(self)
    }
}

macro_rules! replies {
    ($($name:ty),*) => {$(
        impl Reply for $name {
            fn status(&self) -> Option<&Status> {
                self.status.as_ref()
            }
        }
    )*};
}

replies!(
    GetLoadStateResponse,
    MutationResult,
    QueryResults,
    SearchResults
);

#[derive(Clone, Message)]
pub(super) struct Status {
    #[prost(int32, tag = "1")]
    pub error_code: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    #[prost(int32, tag = "3")]
    pub code: i32,
}

#[derive(Clone, Message)]
pub(super) struct KeyValuePair {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

pub(super) fn pair(key: &str, value: impl ToString) -> KeyValuePair {
    KeyValuePair {
        key: key.to_owned(),
        value: value.to_string(),
    }
}

#[derive(Clone, Message)]
pub(super) struct FieldSchema {
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bool, tag = "3")]
    pub is_primary_key: bool,
    #[prost(int32, tag = "5")]
    pub data_type: i32,
    #[prost(message, repeated, tag = "6")]
    pub type_params: Vec<KeyValuePair>,
}

#[derive(Clone, Message)]
pub(super) struct CollectionSchema {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "4")]
    pub fields: Vec<FieldSchema>,
}

#[derive(Clone, Message)]
pub(super) struct CreateCollectionRequest {
    #[prost(string, tag = "3")]
    pub collection_name: String,
    #[prost(message, required, tag = "4")]
    pub schema: CollectionSchema,
}

#[derive(Clone, Message)]
pub(super) struct CreateIndexRequest {
    #[prost(string, tag = "3")]
    pub collection_name: String,
    #[prost(string, tag = "4")]
    pub field_name: String,
    #[prost(message, repeated, tag = "5")]
    pub extra_params: Vec<KeyValuePair>,
}

#[derive(Clone, Message)]
pub(super) struct LoadCollectionRequest {
    #[prost(string, tag = "3")]
    pub collection_name: String,
}

#[derive(Clone, Message)]
pub(super) struct GetLoadStateRequest {
    #[prost(string, tag = "2")]
    pub collection_name: String,
}

#[derive(Clone, Message)]
pub(super) struct GetLoadStateResponse {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(int32, tag = "2")]
    pub state: i32,
}

/// One column.
#[derive(Clone, Message)]
pub(super) struct FieldData {
    #[prost(int32, tag = "1")]
    pub data_type: i32,
    #[prost(string, tag = "2")]
    pub field_name: String,
    #[prost(message, optional, tag = "3")]
    pub scalars: Option<ScalarField>,
    #[prost(message, optional, tag = "4")]
    pub vectors: Option<VectorField>,
}

#[derive(Clone, Message)]
pub(super) struct ScalarField {
    #[prost(message, optional, tag = "3")]
    pub long_data: Option<LongArray>,
    #[prost(message, optional, tag = "6")]
    pub string_data: Option<StringArray>,
}

#[derive(Clone, Message)]
pub(super) struct VectorField {
    #[prost(int64, tag = "1")]
    pub dim: i64,
    #[prost(message, required, tag = "2")]
    pub float_vector: FloatArray,
}

#[derive(Clone, Message)]
pub(super) struct LongArray {
    #[prost(int64, repeated, tag = "1")]
    pub data: Vec<i64>,
}

#[derive(Clone, Message)]
pub(super) struct StringArray {
    #[prost(string, repeated, tag = "1")]
    pub data: Vec<String>,
}

#[derive(Clone, Message)]
pub(super) struct FloatArray {
    #[prost(float, repeated, tag = "1")]
    pub data: Vec<f32>,
}

#[derive(Clone, Message)]
pub(super) struct UpsertRequest {
    #[prost(string, tag = "3")]
    pub collection_name: String,
    #[prost(message, repeated, tag = "5")]
    pub fields_data: Vec<FieldData>,
    #[prost(uint32, tag = "7")]
    pub num_rows: u32,
}

#[derive(Clone, Message)]
pub(super) struct DeleteRequest {
    #[prost(string, tag = "3")]
    pub collection_name: String,
    #[prost(string, tag = "5")]
    pub expr: String,
}

#[derive(Clone, Message)]
pub(super) struct MutationResult {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
}

#[derive(Clone, Message)]
pub(super) struct QueryRequest {
    #[prost(string, tag = "3")]
    pub collection_name: String,
    #[prost(string, tag = "4")]
    pub expr: String,
    #[prost(string, repeated, tag = "5")]
    pub output_fields: Vec<String>,
    #[prost(message, repeated, tag = "9")]
    pub query_params: Vec<KeyValuePair>,
}

#[derive(Clone, Message)]
pub(super) struct QueryResults {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(message, repeated, tag = "2")]
    pub fields_data: Vec<FieldData>,
}

#[derive(Clone, Message)]
pub(super) struct PlaceholderGroup {
    #[prost(message, required, tag = "1")]
    pub placeholder: PlaceholderValue,
}

#[derive(Clone, Message)]
pub(super) struct PlaceholderValue {
    #[prost(string, tag = "1")]
    pub tag: String,
    #[prost(int32, tag = "2")]
    pub value_type: i32,
    #[prost(bytes, repeated, tag = "3")]
    pub values: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
pub(super) struct SearchRequest {
    #[prost(string, tag = "3")]
    pub collection_name: String,
    #[prost(string, tag = "5")]
    pub dsl: String,
    #[prost(message, required, tag = "6")]
    pub placeholder_group: PlaceholderGroup,
    #[prost(int32, tag = "7")]
    pub dsl_type: i32,
    #[prost(message, repeated, tag = "9")]
    pub search_params: Vec<KeyValuePair>,
    #[prost(int64, tag = "12")]
    pub nq: i64,
}

#[derive(Clone, Message)]
pub(super) struct SearchResults {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Status>,
    #[prost(message, required, tag = "2")]
    pub results: SearchResultData,
}

#[derive(Clone, Message)]
pub(super) struct SearchResultData {
    #[prost(float, repeated, tag = "4")]
    pub scores: Vec<f32>,
    #[prost(message, required, tag = "5")]
    pub ids: Ids,
}

#[derive(Clone, Message)]
pub(super) struct Ids {
    #[prost(message, required, tag = "2")]
    pub str_id: StringArray,
}
