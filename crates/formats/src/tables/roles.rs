//! Which columns of the node, feature and label tables hold what.

use lazygnn_graph::column_key;

use super::classes::flag;
use super::table::Table;
use super::{Kind, TableOptions, is_none};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Id,
    Label,
    Split,
    Feature,
    Categorical,
    Ignored,
}

/// A table, and the role of each of its columns.
pub struct Assigned {
    pub table: Table,
    roles: Vec<Option<Role>>,
}

impl Assigned {
    pub fn columns(&self, role: Role) -> Vec<usize> {
        (0..self.roles.len()).filter(|&column| self.roles[column] == Some(role)).collect()
    }

    pub fn column(&self, role: Role) -> Option<usize> {
        self.roles.iter().position(|&own| own == Some(role))
    }

    /// Each feature column, and whether it must be read as categories.
    pub fn features(&self) -> impl Iterator<Item = (usize, bool)> {
        let features =
            self.roles.iter().enumerate().filter(|(_, role)| matches!(role, Some(Role::Feature | Role::Categorical)));
        features.map(|(column, &role)| (column, role == Some(Role::Categorical)))
    }

    pub fn describe(&self) -> String {
        let one = |role, what: &str| self.column(role).map(|column| format!("{what} in {}", self.table.column(column)));
        let labels = match self.columns(Role::Label).len() {
            0 | 1 => one(Role::Label, "labels"),
            columns => Some(format!("labels in {columns} columns")),
        };
        let count = |count: usize, what: &str| (count > 0).then(|| format!("{what}: {count}"));
        let parts = [
            one(Role::Id, "ids").or(Some("a row for each node, in order".to_owned())),
            labels,
            one(Role::Split, "the split"),
            count(self.features().count(), "feature columns"),
            count(self.columns(Role::Ignored).len(), "columns not used"),
        ];
        format!("{}: {}.", self.table.describe(), parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }

    fn free(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.roles.len()).filter(|&column| self.roles[column].is_none())
    }

    /// Gives `role` to `column`, unless that has one or another column has the role.
    fn offer(&mut self, column: Option<usize>, role: Role) {
        if let (Some(column), None) = (column, self.column(role)) {
            self.roles[column].get_or_insert(role);
        }
    }

    /// The first column. But a pandas index comes before it, unless the column's name says that it holds ids.
    fn likeliest_id(&self) -> Option<usize> {
        let table = &self.table;
        let first = self.free().find(|&column| !table.is_index(column) && table.named("label") != Some(column));
        let key = |column: usize| table.names.as_ref().map(|names| column_key(&names[column])).unwrap_or_default();
        let is_called_id = |&column: &usize| key(column).ends_with("id") || key(column) == "node";
        let index = self.free().find(|&column| {
            table.is_index(column) && table.sample(column).next().is_some() == table.delimiter().is_some()
        });
        table.named("node_id").or(first.filter(is_called_id)).or(index).or(first)
    }

    fn assign_by_convention(&mut self, labels_are_settled: bool) {
        let Table { kind, width, .. } = self.table;
        let has_header = self.table.names.is_some();
        self.offer(self.table.named("id"), Role::Id);
        self.offer(self.table.named("split"), Role::Split);
        let is_text = self.table.delimiter().is_some();
        let pairs_ids_with_labels = || match has_header {
            _ if is_text => width == 2 && self.table.sample(0).any(|cell| flag(cell).is_none()),
            _ => width == 2 && self.table.named("label") == Some(1),
        };
        if (kind == Kind::Nodes && width > 0) || (kind == Kind::Labels && pairs_ids_with_labels()) {
            self.offer(self.likeliest_id(), Role::Id);
        }
        if !has_header {
            let holds_parts = |&column: &usize| {
                let parts = || self.table.sample(column).map(split_part);
                parts().any(|part| part == Some(Some(0))) && parts().all(|part| part.is_some())
            };
            let column = self.free().find(holds_parts);
            self.offer(column, Role::Split);
        }

        let named = self.table.named("label").or_else(|| self.table.named("labels"));
        if !labels_are_settled {
            let last = self.free().next_back().filter(|_| kind == Kind::Nodes && !has_header);
            self.offer(named.or(last), Role::Label);
        }
        let rest = match kind {
            Kind::Labels if labels_are_settled || self.column(Role::Label).is_some() => Role::Ignored,
            Kind::Labels => Role::Label,
            _ => Role::Feature,
        };
        // Whatever else was chosen, a column called `id`, `label` or `split` would give away the answer.
        let telltales = [named, self.table.named("id"), self.table.named("split")];
        for column in self.free().collect::<Vec<_>>() {
            let is_unused = self.table.is_index(column) || telltales.contains(&Some(column));
            self.roles[column] = Some(if is_unused { Role::Ignored } else { rest });
        }
    }
}

/// 0, 1 or 2 for training, validation or test, `Some(None)` for no part, and `None` for any other word.
pub fn split_part(word: &str) -> Option<Option<u8>> {
    match word.to_ascii_lowercase().as_str() {
        "train" | "training" => Some(Some(0)),
        "val" | "valid" | "validation" | "dev" => Some(Some(1)),
        "test" | "testing" => Some(Some(2)),
        "" | "unlabelled" | "unlabeled" | "unused" => Some(None),
        word => super::numerals::is_missing_feature(word).then_some(None),
    }
}

/// `tables` are in the order node, feature, label table.
pub fn assign(tables: Vec<Table>, options: &TableOptions) -> Result<Vec<Assigned>> {
    let mut tables: Vec<_> =
        tables.into_iter().map(|table| Assigned { roles: vec![None; table.width], table }).collect();
    let label_table = tables.iter().position(|own| own.table.kind == Kind::Labels).unwrap_or(0);
    let choices = [
        ("--id-column", options.id_column.as_slice(), Role::Id, 0),
        ("--label-column", &options.label_column[..], Role::Label, label_table),
        ("--split-column", options.split_column.as_slice(), Role::Split, label_table),
        ("--ignore-column", &options.ignore_column[..], Role::Ignored, 0),
        ("--categorical-column", &options.categorical_column[..], Role::Categorical, 0),
    ];
    for (flag, names, role, usual) in choices {
        for name in names {
            // A name is looked for in every table, and a position in the one that usually has the role.
            let named = tables.iter().enumerate().filter_map(|(place, own)| Some((place, own.table.named(name)?)));
            let mut found: Vec<_> = named.collect();
            let Some(Assigned { table, .. }) = tables.get(usual) else { continue };
            found.extend(table.at(name).filter(|_| found.is_empty()).map(|column| (usual, column)));
            let may_be_absent = (role == Role::Label && is_none(name)) || (options.inherited && role != Role::Id);
            if found.is_empty() && !may_be_absent {
                return Err(table.no_column(flag, name));
            }
            for (place, column) in found {
                let Assigned { table, roles } = &mut tables[place];
                if roles[column].replace(role).is_some_and(|earlier| earlier != role) {
                    return Err(table
                        .origin
                        .invalid(format!("{flag} names {}, which has another use", table.column(column))));
                }
            }
        }
    }
    for (place, table) in tables.iter_mut().enumerate() {
        table.assign_by_convention(!options.label_column.is_empty() || (place != label_table && label_table > 0));
    }
    Ok(tables)
}
