//! `CREATE`, `ALTER` and `DROP`, in Spark's forms and Hive's.

use arrow::datatypes::Field;
use datafusion::sql::sqlparser::tokenizer::Location;
use pelton_base::{Error, Result};

use super::cursor::Cursor;
use super::{Command, Details, PartitionClause, Properties, Verb, about, columns};
use crate::statements::Sql;

#[derive(Default)]
pub struct NewDatabase {
    pub name: String,
    pub if_not_exists: bool,
    /// Whether it is a `CREATE SCHEMA` with no clause, which DataFusion knows too.
    pub is_plain_schema: bool,
    pub location: Option<String>,
    pub comment: Option<String>,
    pub properties: Properties,
}

#[derive(Default)]
pub struct NewTable {
    pub or_replace: bool,
    /// `REPLACE TABLE` needs one to replace.
    pub must_exist: bool,
    pub if_not_exists: bool,
    pub is_external: bool,
    pub columns: Vec<Field>,
    pub format: Option<String>,
    pub is_hive_table: bool,
    /// Each column with its transform, as Iceberg's metadata spells that.
    pub partitioned_by: Vec<(String, Option<String>)>,
    pub location: Option<String>,
    pub options: Properties,
    pub properties: Properties,
    pub comment: Option<String>,
    pub query: Option<Sql>,
}

pub struct NewView {
    pub or_replace: bool,
    pub if_not_exists: bool,
    pub columns: Vec<String>,
    pub comment: Option<String>,
    /// As it is written.
    pub query: String,
}

pub enum TableChange {
    Rename(super::Name),
    AddColumns(Vec<Field>),
    /// A property with no value is removed.
    SetProperties(Vec<(String, Option<String>)>),
    SetLocation(String),
    AddPartitions {
        partitions: Vec<(PartitionClause, Option<String>)>,
        if_not_exists: bool,
    },
    DropPartitions {
        partitions: Vec<PartitionClause>,
        if_exists: bool,
    },
    RecoverPartitions,
}

pub(super) fn create(sql: &mut Cursor, text: &str) -> Result<Option<Command>> {
    let must_exist = sql.take("REPLACE");
    let or_replace = must_exist || (sql.take("CREATE") && sql.take("OR REPLACE"));
    let is_external = sql.take("EXTERNAL");
    if sql.is_at_any(&["DATABASE", "SCHEMA", "NAMESPACE"]) && !or_replace && !is_external {
        let is_schema = sql.word()?.eq_ignore_ascii_case("SCHEMA");
        return match database(sql, is_schema) {
            Err(_) if is_schema => Ok(None),
            other => other.map(|new| Some(Command::CreateDatabase(new))),
        };
    }
    let is_view = sql.take("VIEW");
    if !is_view && !sql.take("TABLE") {
        return Ok(None);
    }
    let if_not_exists = sql.take("IF NOT EXISTS");
    let mut ahead = sql.clone();
    if ahead.name().is_err() {
        return Ok(None);
    }
    // Outside a lasting database, DataFusion's `CREATE EXTERNAL TABLE` is for the session.
    let marks: &[&str] = match is_external {
        true => &["USING", "ROW FORMAT", "TBLPROPERTIES", "COMMENT", "STORED AS TEXTFILE"],
        false => {
            &["USING", "ROW FORMAT", "TBLPROPERTIES", "STORED AS", "PARTITIONED BY", "LOCATION"]
        }
    };
    loop {
        ahead.until(&[marks, &["STORED AS", "AS"]].concat());
        if ahead.is_at_any(marks) || !ahead.take("STORED AS") {
            break;
        }
    }
    let verb = if !is_view && (must_exist || ahead.is_at_any(marks)) {
        Verb::Own
    } else {
        Verb::PlainCreate
    };
    let command = about(sql, verb, |sql| match is_view {
        _ if or_replace && if_not_exists => {
            Err(Error::sql("OR REPLACE and IF NOT EXISTS contradict each other"))
        }
        true => view(sql, text, or_replace, if_not_exists).map(Details::CreateView),
        false => table(
            sql,
            NewTable { or_replace, must_exist, if_not_exists, is_external, ..NewTable::default() },
        )
        .map(Details::CreateTable),
    });
    command.map(Some)
}

fn database(sql: &mut Cursor, is_schema: bool) -> Result<NewDatabase> {
    let (if_not_exists, name) = (sql.take("IF NOT EXISTS"), sql.database()?);
    let mut new = NewDatabase {
        name,
        if_not_exists,
        is_plain_schema: is_schema && sql.is_at_end(),
        ..NewDatabase::default()
    };
    loop {
        if sql.take("COMMENT") {
            new.comment = Some(sql.text()?);
        } else if sql.take("LOCATION") {
            new.location = Some(sql.text()?);
        } else if sql.take_any(&["WITH DBPROPERTIES", "WITH PROPERTIES"]) {
            new.properties = sql.properties()?;
        } else {
            return sql.end().map(|()| new);
        }
    }
}

fn table(sql: &mut Cursor, mut new: NewTable) -> Result<NewTable> {
    if sql.is_at("(") {
        new.columns = columns::list(sql, columns::column)?;
    }
    loop {
        sql.refuse(&[
            "CLUSTERED BY",
            "CLUSTER BY",
            "SKEWED BY",
            "STORED BY",
            "WITH ORDER",
            "LIKE",
            "SHALLOW CLONE",
            "DEEP CLONE",
        ])?;
        if sql.take("USING") {
            new.format = Some(sql.setting()?.to_lowercase()).filter(|name| name != "hive");
            new.is_hive_table = new.format.is_none();
        } else if sql.take("STORED AS") {
            stored_as(sql, &mut new)?;
        } else if sql.take("ROW FORMAT") {
            row_format(sql, &mut new)?;
        } else if sql.take("PARTITIONED BY") {
            new.partitioned_by = columns::list(sql, |sql| partition_key(sql, &mut new.columns))?;
        } else if sql.take("OPTIONS") {
            let lower = sql.properties()?.into_iter().map(|(key, value)| {
                (key.to_lowercase().trim_start_matches("format.").into(), value)
            });
            new.options.extend(lower);
        } else if sql.take("TBLPROPERTIES") {
            new.properties.extend(sql.properties()?);
        } else if sql.take("LOCATION") {
            new.location = Some(sql.text()?);
        } else if sql.take("COMMENT") {
            new.comment = Some(sql.text()?);
        } else {
            break;
        }
    }
    if sql.take("AS") || sql.is_at_any(&["SELECT", "WITH"]) {
        new.query = Some(sql.until(&[]));
    }
    match (new.options.remove("path"), &new.location) {
        (Some(_), Some(_)) => Err(Error::sql("give either LOCATION or the option 'path'")),
        (path, _) => Ok(NewTable { location: new.location.or(path), ..new }),
    }
}

/// By the name of one of Hive's classes.
fn format_of_class(class: &str) -> Result<String> {
    let known = [
        ("Parquet", "parquet"),
        (".Orc", "orc"),
        (".Avro", "avro"),
        (".TextInputFormat", "textfile"),
        (".LazySimpleSerDe", "textfile"),
    ];
    let found = known
        .iter()
        .find(|(mark, _)| class.starts_with("org.apache.hadoop.") && class.contains(mark));
    found
        .map(|(_, format)| (*format).into())
        .ok_or_else(|| Error::unsupported(format!("the class '{class}'")))
}

fn stored_as(sql: &mut Cursor, new: &mut NewTable) -> Result<()> {
    let format = match sql.take("INPUTFORMAT") {
        true => {
            let format = format_of_class(&sql.text()?)?;
            sql.expect("OUTPUTFORMAT").and_then(|()| sql.text()).map(|_| format)?
        }
        false => sql.word()?.to_lowercase(),
    };
    new.is_hive_table = ["parquet", "orc", "avro", "textfile"].contains(&format.as_str());
    new.format = Some(format);
    Ok(())
}

fn row_format(sql: &mut Cursor, new: &mut NewTable) -> Result<()> {
    new.is_hive_table = true;
    if sql.take("SERDE") {
        new.format.get_or_insert(format_of_class(&sql.text()?)?);
        if sql.take("WITH SERDEPROPERTIES") {
            new.options.extend(sql.properties()?);
            new.options.remove("serialization.format");
        }
        return Ok(());
    }
    sql.expect("DELIMITED")?;
    new.format.get_or_insert_with(|| "textfile".into());
    let clauses = [
        ("FIELDS TERMINATED BY", "field.delim"),
        ("ESCAPED BY", "escape.delim"),
        ("COLLECTION ITEMS TERMINATED BY", "collection.delim"),
        ("MAP KEYS TERMINATED BY", "mapkey.delim"),
        ("LINES TERMINATED BY", "line.delim"),
        ("NULL DEFINED AS", "serialization.null.format"),
    ];
    for (phrase, key) in clauses {
        if sql.take(phrase) {
            // Pelton's dialect leaves backslashes as they are.
            let sign =
                sql.text()?.replace("\\t", "\t").replace("\\n", "\n").replace("\\001", "\x01");
            new.options.insert(key.into(), sign);
        }
    }
    Ok(())
}

/// In Hive's form, a key has a type, and is a further column.
fn partition_key(sql: &mut Cursor, columns: &mut Vec<Field>) -> Result<(String, Option<String>)> {
    let name = sql.word()?;
    if !sql.take("(") {
        if !sql.is_at_any(&[",", ")"]) {
            columns.push(columns::typed(sql, &name, 0)?);
        }
        return Ok((name, None));
    }
    let transform = match name.to_lowercase().as_str() {
        sized @ ("bucket" | "truncate") => {
            let size: std::num::NonZeroU16 = sql.number()?;
            sql.expect(",").map(|()| format!("{sized}[{size}]"))?
        }
        unit if ["year", "month", "day", "hour"].contains(&unit.trim_end_matches('s')) => {
            unit.trim_end_matches('s').into()
        }
        other => return Err(Error::unsupported(format!("partitioning by {other}()"))),
    };
    let column = sql.word()?;
    sql.expect(")").map(|()| (column, Some(transform)))
}

fn view(sql: &mut Cursor, text: &str, or_replace: bool, if_not_exists: bool) -> Result<NewView> {
    let columns = if sql.is_at("(") { sql.list(Cursor::word)? } else { Vec::new() };
    let comment = sql.take("COMMENT").then(|| sql.text()).transpose()?;
    sql.expect("AS")?;
    let Location { line, column } = sql.peek().ok_or_else(|| sql.unexpected("a query"))?.span.start;
    sql.until(&[]);
    let rest = &text
        [text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum()..];
    let query = String::from_iter(rest.chars().skip(column.saturating_sub(1) as usize));
    Ok(NewView {
        or_replace,
        if_not_exists,
        columns,
        comment,
        query: query.trim_end_matches([';', ' ', '\t', '\r', '\n']).into(),
    })
}

pub(super) fn drop(sql: &mut Cursor) -> Result<Option<Command>> {
    if sql.take_any(&["DATABASE", "SCHEMA", "NAMESPACE"]) {
        let (if_exists, name) = (sql.take("IF EXISTS"), sql.database());
        let cascades = !sql.take("RESTRICT") && sql.take("CASCADE");
        return Ok(name.ok().filter(|_| sql.is_at_end()).map(|name| Command::DropDatabase {
            name,
            if_exists,
            cascades,
        }));
    }
    let is_view = sql.take("VIEW");
    if !is_view && !sql.take("TABLE") {
        return Ok(None);
    }
    let if_exists = sql.take("IF EXISTS");
    Ok(about(sql, Verb::Shared, |sql| {
        Ok(Details::Drop { is_view, if_exists, purges: sql.take("PURGE") })
    })
    .ok())
}

pub(super) fn alter(sql: &mut Cursor) -> Result<TableChange> {
    Ok(if sql.take("RENAME TO") {
        TableChange::Rename(sql.name()?)
    } else if sql.take_any(&["ADD COLUMNS", "ADD COLUMN"]) {
        TableChange::AddColumns(columns::list(sql, columns::column)?)
    } else if sql.take("SET TBLPROPERTIES") {
        TableChange::SetProperties(
            sql.properties()?.into_iter().map(|(key, value)| (key, Some(value))).collect(),
        )
    } else if sql.take_any(&["UNSET TBLPROPERTIES IF EXISTS", "UNSET TBLPROPERTIES"]) {
        TableChange::SetProperties(sql.list(|sql| Ok((sql.setting()?, None)))?)
    } else if sql.take("SET LOCATION") {
        TableChange::SetLocation(sql.text()?)
    } else if sql.take("RECOVER PARTITIONS") {
        TableChange::RecoverPartitions
    } else if sql.is_at_any(&["ADD PARTITION (", "ADD IF NOT EXISTS"]) && sql.take("ADD") {
        let (if_not_exists, mut partitions) = (sql.take("IF NOT EXISTS"), Vec::new());
        while sql.is_at("PARTITION") {
            partitions
                .push((sql.partition()?, sql.take("LOCATION").then(|| sql.text()).transpose()?));
        }
        TableChange::AddPartitions { partitions, if_not_exists }
    } else if sql.is_at_any(&["DROP PARTITION (", "DROP IF EXISTS"]) && sql.take("DROP") {
        let (if_exists, mut partitions) = (sql.take("IF EXISTS"), Vec::new());
        while sql.is_at("PARTITION") {
            partitions.push(sql.partition()?);
            sql.take(",");
        }
        sql.take("PURGE");
        TableChange::DropPartitions { partitions, if_exists }
    } else {
        let words = Vec::from_iter([sql.word()?].into_iter().chain(sql.word().ok()));
        return Err(Error::unsupported(format!(
            "ALTER TABLE ... {}",
            words.join(" ").to_uppercase()
        )));
    })
}
