//! Predictions as Parquet. Ids and labels are integers if all are typed as such, so that they join with their source.

use std::io::Write;
use std::sync::Arc;

use lazygnn_graph::memory;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, FloatType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::{Type, TypePtr};

use super::{Content, Predictions};

/// About how many values a row group holds.
const GROUP_VALUES: usize = 1 << 22;

pub fn write(out: impl Write + Send, predictions: &Predictions) -> Result<()> {
    let ids = Kind::of(predictions.ids.iter().flat_map(|ids| ids.iter()));
    let labels = match predictions.content {
        Content::Probabilities { class_names, multi_label } => {
            Some((Kind::of(class_names.iter().map(String::as_str)), multi_label))
        }
        Content::Embeddings { .. } => None,
    };
    let mut fields = vec![ids.field("id")?];
    fields
        .extend(labels.map(|(kind, multi)| if multi { kind.list("label") } else { kind.field("label") }).transpose()?);
    for name in predictions.value_names() {
        fields.push(required(&name, Physical::FLOAT, None)?);
    }
    let schema = Arc::new(Type::group_type_builder("predictions").with_fields(fields).build()?);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).set_dictionary_enabled(false);
    let mut file = SerializedFileWriter::new(out, schema, Arc::new(properties.build()))?;

    let group_rows = GROUP_VALUES.min(memory::piece_bytes()).div_ceil(predictions.stride);
    for start in (0..predictions.rows()).step_by(group_rows) {
        let rows = start..predictions.rows().min(start + group_rows);
        let mut group = file.next_row_group()?;
        let mut write_column = |write: &dyn Fn(&mut SerializedColumnWriter) -> Result<usize>| {
            let mut column = group.next_column()?.expect("the schema has a field for each column");
            write(&mut column)?;
            column.close()
        };
        write_column(&|column| ids.write(column, rows.clone().map(|row| predictions.id(row)), None))?;
        if let Some((kind, multi_label)) = labels {
            let lists: Vec<_> = rows.clone().filter_map(|row| predictions.labels(row)).collect();
            let levels = multi_label.then(|| list_levels(&lists));
            write_column(&|column| kind.write(column, lists.iter().flatten(), levels.as_ref()))?;
        }
        for place in 0..predictions.width() {
            let values: Vec<_> = rows.clone().map(|row| predictions.row(row)[place]).collect();
            write_column(&|column| column.typed::<FloatType>().write_batch(&values, None, None))?;
        }
        group.close()?;
        predictions.release(rows);
    }
    file.close().map(drop)
}

/// Definition and repetition levels.
type Levels = (Vec<i16>, Vec<i16>);

fn list_levels(lists: &[Vec<&str>]) -> Levels {
    let levels = |len: usize| (0..len.max(1)).map(move |place| (i16::from(len > 0), i16::from(place > 0)));
    lists.iter().flat_map(|list| levels(list.len())).unzip()
}

fn required(name: &str, physical: Physical, logical: Option<LogicalType>) -> Result<TypePtr> {
    let field = Type::primitive_type_builder(name, physical).with_repetition(Repetition::REQUIRED);
    field.with_logical_type(logical).build().map(Arc::new)
}

#[derive(Clone, Copy)]
enum Kind {
    Integers,
    Texts,
}

impl Kind {
    fn of<'a>(mut names: impl Iterator<Item = &'a str>) -> Self {
        let integers = names.all(|name| name.parse::<i64>().is_ok_and(|number| number.to_string() == name));
        if integers { Self::Integers } else { Self::Texts }
    }

    fn field(self, name: &str) -> Result<TypePtr> {
        match self {
            Self::Integers => required(name, Physical::INT64, None),
            Self::Texts => required(name, Physical::BYTE_ARRAY, Some(LogicalType::String)),
        }
    }

    fn list(self, name: &str) -> Result<TypePtr> {
        let items = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
        let items = Arc::new(items.with_fields(vec![self.field("element")?]).build()?);
        let list = Type::group_type_builder(name).with_repetition(Repetition::REQUIRED);
        list.with_logical_type(Some(LogicalType::List)).with_fields(vec![items]).build().map(Arc::new)
    }

    fn write(
        self,
        column: &mut SerializedColumnWriter,
        names: impl Iterator<Item = impl AsRef<str>>,
        levels: Option<&Levels>,
    ) -> Result<usize> {
        let (definitions, repetitions) = levels.map(|levels| (&levels.0[..], &levels.1[..])).unzip();
        match self {
            Self::Integers => {
                let values: Vec<i64> = names.filter_map(|name| name.as_ref().parse().ok()).collect();
                column.typed::<Int64Type>().write_batch(&values, definitions, repetitions)
            }
            Self::Texts => {
                let values: Vec<ByteArray> = names.map(|name| name.as_ref().into()).collect();
                column.typed::<ByteArrayType>().write_batch(&values, definitions, repetitions)
            }
        }
    }
}
