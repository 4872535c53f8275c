//! One collection, which is made and loaded when a call finds that it isn't.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::messages::*;
use super::{Milvus, TIMEOUT, Unavailable};

/// The most rows that Milvus gives for one query or search.
pub(crate) const MAX_ROWS: usize = 16_384;
const VECTOR: &str = "vector";
/// Milvus wants a vector in every collection, also in one that is never searched.
const UNUSED_VECTOR: [f32; 2] = [1.0, 0.0];

pub(crate) struct Collection {
    milvus: Arc<Milvus>,
    name: String,
    /// The first is the primary key.
    fields: &'static [Field],
    dimension: Option<usize>,
}

#[derive(Clone, Copy)]
pub(crate) enum Field {
    /// With its most bytes.
    Text(&'static str, u16),
    Number(&'static str),
}

pub(crate) enum Column {
    Text(Vec<String>),
    Number(Vec<i64>),
}

/// A filter for rows whose `field` has one of these values.
pub(crate) fn one_of(field: &str, values: impl IntoIterator<Item: Into<String>>) -> String {
    let values = serde_json::Value::from_iter(values.into_iter().map(Into::<String>::into));
    format!("{field} in {values}")
}

impl Collection {
    pub(crate) fn new(
        milvus: &Arc<Milvus>,
        name: &str,
        fields: &'static [Field],
        dimension: Option<usize>,
    ) -> Self {
        Self {
            name: format!("{}_{name}", milvus.name),
            milvus: Arc::clone(milvus),
            fields,
            dimension,
        }
    }

    /// Takes a column for each field, and the rows' vectors one after another.
    pub(crate) fn upsert(&self, columns: Vec<Column>, vectors: Option<Vec<f32>>) -> Result<()> {
        let mut rows = 0;
        let column = |(field, column): (&Field, Column)| {
            let mut scalars = ScalarField::default();
            match column {
                Column::Text(data) => {
                    rows = data.len();
                    scalars.string_data = Some(StringArray { data });
                }
                Column::Number(data) => scalars.long_data = Some(LongArray { data }),
            }
            let FieldSchema {
                name, data_type, ..
            } = field.schema();
            FieldData {
                data_type,
                field_name: name,
                scalars: Some(scalars),
                vectors: None,
            }
        };
        let mut fields_data: Vec<_> = self.fields.iter().zip(columns).map(column).collect();
        if rows == 0 {
            return Ok(());
        }
        let data = vectors.unwrap_or_else(|| UNUSED_VECTOR.repeat(rows));
        fields_data.push(FieldData {
            data_type: FLOAT_VECTOR,
            field_name: VECTOR.to_owned(),
            scalars: None,
            vectors: Some(VectorField {
                dim: self.dimension().try_into()?,
                float_vector: FloatArray { data },
            }),
        });
        let request = UpsertRequest {
            collection_name: self.name.clone(),
            fields_data,
            num_rows: rows.try_into()?,
        };
        self.call::<MutationResult>("Upsert", request).map(drop)
    }

    pub(crate) fn delete(&self, filter: String) -> Result<()> {
        let request = DeleteRequest {
            collection_name: self.name.clone(),
            expr: filter,
        };
        self.call::<MutationResult>("Delete", request).map(drop)
    }

    /// These text fields of up to [`MAX_ROWS`] rows.
    pub(crate) fn query<const N: usize>(
        &self,
        filter: String,
        fields: [&str; N],
    ) -> Result<Vec<[String; N]>> {
        let request = QueryRequest {
            collection_name: self.name.clone(),
            expr: filter,
            output_fields: fields.map(str::to_owned).into(),
            query_params: vec![pair("limit", MAX_ROWS)],
        };
        let mut results: QueryResults = self.call("Query", request)?;
        let mut columns = fields.map(|name| {
            let mut all = results.fields_data.iter_mut();
            let column = all.find(|column| column.field_name == name);
            let texts = column.and_then(|column| column.scalars.take()?.string_data);
            texts.unwrap_or_default().data.into_iter()
        });
        let rows = columns.first().context("a query needs a field")?.len();
        ensure!(
            columns.iter().all(|column| column.len() == rows),
            "the collection {} lacks one of the fields {fields:?}",
            self.name
        );
        let row = |_| {
            columns
                .each_mut()
                .map(|column| column.next().unwrap_or_default())
        };
        Ok((0..rows).map(row).collect())
    }

    /// The keys of the nearest rows that pass the filter, each with its dot product.
    pub(crate) fn search(
        &self,
        filter: String,
        vector: &[f32],
        limit: usize,
    ) -> Result<Vec<(String, f32)>> {
        let limit = limit.clamp(1, MAX_ROWS);
        let request = SearchRequest {
            collection_name: self.name.clone(),
            dsl: filter,
            dsl_type: BOOLEAN_EXPRESSION,
            placeholder_group: PlaceholderGroup {
                placeholder: PlaceholderValue {
                    tag: "$0".to_owned(),
                    value_type: FLOAT_VECTOR,
                    values: vec![vector.iter().flat_map(|x| x.to_le_bytes()).collect()],
                },
            },
            search_params: vec![
                pair("anns_field", VECTOR),
                pair("metric_type", "IP"),
                pair("topk", limit),
                pair("params", serde_json::json!({ "ef": 2 * limit })),
            ],
            nq: 1,
        };
        let SearchResults { results, .. } = self.call("Search", request)?;
        Ok(results
            .ids
            .str_id
            .data
            .into_iter()
            .zip(results.scores)
            .collect())
    }

    /// Every request here may be sent twice.
    fn call<R: Reply>(
        &self,
        method: &str,
        request: impl prost::Message + Clone + 'static,
    ) -> Result<R> {
        match self.milvus.call(method, request.clone()) {
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|error: &Unavailable| error.refused) =>
            {
                self.prepare()?;
                self.milvus.call(method, request)
            }
            outcome => outcome,
        }
    }

    /// Another server may be doing the same, so a step's failure counts only if loading fails too.
    fn prepare(&self) -> Result<()> {
        let (milvus, name) = (&self.milvus, || self.name.clone());
        let state = || {
            let request = GetLoadStateRequest {
                collection_name: name(),
            };
            let response: GetLoadStateResponse = milvus.call("GetLoadState", request)?;
            anyhow::Ok(response.state)
        };
        let (found, mut made) = (state()?, Ok(()));
        if found == NOT_EXIST {
            made = self.create();
        }
        if [NOT_EXIST, NOT_LOADED].contains(&found) {
            made = made.and(self.create_index());
            let request = LoadCollectionRequest {
                collection_name: name(),
            };
            (milvus.call::<Status>("LoadCollection", request))
                .map_err(|error| made.err().unwrap_or(error))?;
        }
        let started = Instant::now();
        while state()? != LOADED {
            if started.elapsed() > TIMEOUT {
                return Err(milvus.back_off(format!("is still loading {}", self.name)));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }

    fn create(&self) -> Result<()> {
        let mut fields: Vec<_> = self.fields.iter().map(Field::schema).collect();
        if let Some(key) = fields.first_mut() {
            key.is_primary_key = true;
        }
        fields.push(FieldSchema {
            name: VECTOR.to_owned(),
            is_primary_key: false,
            data_type: FLOAT_VECTOR,
            type_params: vec![pair("dim", self.dimension())],
        });
        let request = CreateCollectionRequest {
            collection_name: self.name.clone(),
            schema: CollectionSchema {
                name: self.name.clone(),
                fields,
            },
        };
        self.milvus
            .call::<Status>("CreateCollection", request)
            .map(drop)
    }

    fn create_index(&self) -> Result<()> {
        let (kind, params) = match self.dimension {
            Some(_) => ("HNSW", r#"{"M": 16, "efConstruction": 200}"#),
            None => ("FLAT", "{}"),
        };
        let request = CreateIndexRequest {
            collection_name: self.name.clone(),
            field_name: VECTOR.to_owned(),
            extra_params: vec![
                pair("index_type", kind),
                pair("metric_type", "IP"),
                pair("params", params),
            ],
        };
        self.milvus.call::<Status>("CreateIndex", request).map(drop)
    }

    fn dimension(&self) -> usize {
        self.dimension.unwrap_or(UNUSED_VECTOR.len())
    }
}

impl Field {
    fn schema(&self) -> FieldSchema {
        let (name, data_type, type_params) = match *self {
            Self::Text(name, bytes) => (name, VARCHAR, vec![pair("max_length", bytes)]),
            Self::Number(name) => (name, INT64, Vec::new()),
        };
        FieldSchema {
            name: name.to_owned(),
            is_primary_key: false,
            data_type,
            type_params,
        }
    }
}
