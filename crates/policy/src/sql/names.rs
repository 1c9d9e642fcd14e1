//! The names in PostgreSQL and SQLite that are known to change nothing. All are in lower case.
//!
//! Left out on purpose: whatever takes a lock, waits, moves a sequence, reads a file, or runs SQL that is given as
//! text, such as `query_to_xml` and `ts_stat`.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

const AGGREGATES: &str = "array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every \
    any_value group_concat grouping max median min mode percentile percentile_cont percentile_disc range_agg \
    regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope stddev stddev_pop stddev_samp string_agg sum \
    total var_pop var_samp variance cume_dist dense_rank first_value lag last_value lead nth_value ntile \
    percent_rank rank row_number";

const NUMBERS: &str = "abs acos asin atan atan2 cbrt ceil ceiling cos cosh cot degrees div exp factorial floor gcd lcm \
    ln log log10 log2 mod pi pow power radians random round scale sign sin sinh sqrt tan tanh trim_scale trunc \
    width_bucket";

const TEXTS: &str = "ascii bit_length btrim char_length character_length chr concat concat_ws convert_from convert_to \
    decode encode format hex initcap instr left length lower lpad ltrim md5 normalize octet_length overlay position \
    printf quote quote_ident quote_literal quote_nullable regexp_count regexp_instr regexp_like regexp_match \
    regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr repeat replace reverse \
    right rpad rtrim sha224 sha256 sha384 sha512 soundex split_part starts_with string_to_array string_to_table \
    strpos substr substring to_hex translate trim unhex unicode upper gen_random_uuid randomblob zeroblob \
    to_tsvector to_tsquery plainto_tsquery phraseto_tsquery websearch_to_tsquery ts_rank ts_rank_cd ts_headline \
    setweight bm25 highlight snippet similarity word_similarity levenshtein unaccent host masklen network xpath xpath_exists";

const TIMES: &str = "age clock_timestamp date date_bin date_part date_trunc datetime extract isfinite julianday \
    justify_days justify_hours justify_interval make_date make_interval make_time make_timestamp make_timestamptz \
    now statement_timestamp strftime time timediff timezone to_char to_date to_number to_timestamp \
    transaction_timestamp unixepoch daterange int4range int8range numrange tsrange tstzrange isempty date_add date_subtract \
    lower_inf upper_inf time_bucket";

const COLLECTIONS: &str = "array_append array_cat array_dims array_length array_lower array_ndims array_position \
    array_positions array_prepend array_remove array_replace array_to_json array_to_string array_upper cardinality \
    generate_series generate_subscripts unnest row_to_json to_json to_jsonb json jsonb coalesce greatest ifnull iif \
    least likely unlikely nullif num_nonnulls num_nulls typeof array_fill enum_first enum_last enum_range bool \
    float8 int4 int8 text";

/// From PostGIS. None takes a table's name.
const GEOMETRY: &str = "st_area st_asgeojson st_astext st_buffer st_centroid st_contains st_distance st_dwithin \
    st_geomfromtext st_intersects st_length st_makeenvelope st_makepoint st_point st_setsrid st_srid st_transform \
    st_within st_x st_y";

/// Each follows `json_` or `jsonb_`. Those such as `set` return a changed copy.
const JSON: &str = "agg array array_elements array_elements_text array_length build_array build_object each each_text \
    exists extract extract_path extract_path_text group_array group_object insert object object_agg object_keys \
    patch path_exists path_match path_query path_query_array path_query_first populate_record populate_recordset \
    pretty query quote remove replace set strip_nulls to_record to_recordset tree type typeof valid value";

const CATALOG: &str = "col_description current_database current_schema current_schemas current_setting format_type \
    acldefault aclexplode has_any_column_privilege has_sequence_privilege has_type_privilege \
    has_column_privilege has_database_privilege has_function_privilege has_schema_privilege has_table_privilege \
    obj_description shobj_description pg_backend_pid pg_blocking_pids pg_column_size pg_database_size \
    pg_encoding_to_char pg_function_is_visible pg_get_constraintdef pg_get_expr pg_get_function_arguments \
    pg_get_function_identity_arguments pg_get_function_result pg_get_functiondef pg_get_indexdef pg_get_partkeydef \
    pg_get_serial_sequence pg_get_triggerdef pg_get_userbyid pg_get_viewdef pg_has_role pg_indexes_size \
    pg_is_in_recovery pg_postmaster_start_time pg_relation_size pg_size_bytes pg_size_pretty pg_table_is_visible \
    pg_table_size pg_total_relation_size pg_type_is_visible pg_typeof pg_current_wal_lsn pg_wal_lsn_diff \
    to_regclass to_regtype version changes last_insert_rowid sqlite_version total_changes inet_client_addr \
    inet_server_addr inet_server_port pg_last_wal_receive_lsn pg_last_wal_replay_lsn pg_last_xact_replay_timestamp \
    pg_partition_tree pg_relation_filepath pg_tablespace_size";

/// SQLite's pragmas that only describe. An argument names what to describe, and sets nothing.
const PRAGMAS: &str = "collation_list compile_options database_list foreign_key_check foreign_key_list function_list \
    index_info index_list index_xinfo integrity_check module_list quick_check table_info table_list table_xinfo";

/// Pragmas that only read when they have no argument.
const SETTINGS: &str = "application_id encoding foreign_keys freelist_count journal_mode page_count page_size \
    schema_version user_version";

/// Keywords and types that a `(` may follow.
const SYNTAX: &str = "all and any array as between case cast cube distinct else except exists analyze from glob group \
    having in intersect lateral like limit not offset on or overlaps rollup row select some then to union using \
    values when where bit char character decimal float interval nchar numeric nvarchar timestamp timestamptz varchar \
    vector current_time current_timestamp localtime localtimestamp";

/// More keywords that a `(` may follow. PostgreSQL lets a user's function have these names, and has none of its own.
const UNRESERVED_KEYWORDS: &str = "bernoulli by explain filter first ilike is join materialized next over repeatable sets \
    system tablesample varying verbose zone";

/// The columns of the harmless functions that return rows.
const FUNCTION_COLUMNS: &str = "key value ordinality type atom id parent fullkey path cid name notnull dflt_value pk \
    hidden seq seqno unique origin partial table from to on_update on_delete match schema ncol";

/// PostgreSQL calls these without parentheses, also in `FROM`.
const BARE_FUNCTIONS: &str = "current_catalog current_date current_role current_schema current_time current_timestamp \
    current_user localtime localtimestamp session_user system_user user";

static FUNCTIONS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    [AGGREGATES, NUMBERS, TEXTS, TIMES, COLLECTIONS, GEOMETRY, CATALOG]
        .into_iter()
        .flat_map(str::split_whitespace)
        .collect()
});

static PRAGMA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)^pragma +(?:\w+\.)?(\w+) *(\( *(?:\w+|''|"[\w ]+") *\))?$"#).expect("the tests use it")
});

pub fn is_harmless(function: &str) -> bool {
    let follows = |prefix, list| function.strip_prefix(prefix).is_some_and(|rest| has(list, rest));
    FUNCTIONS.contains(function) || follows("json_", JSON) || follows("jsonb_", JSON) || follows("pragma_", PRAGMAS)
}

pub fn is_syntax(word: &str) -> bool {
    has(SYNTAX, word) || is_unreserved_keyword(word)
}

pub fn is_unreserved_keyword(word: &str) -> bool {
    has(UNRESERVED_KEYWORDS, word)
}

pub fn is_function_column(name: &str) -> bool {
    has(FUNCTION_COLUMNS, name)
}

pub fn is_bare_function(name: &str) -> bool {
    has(BARE_FUNCTIONS, name)
}

/// The parser does not take `PRAGMA table_info(users)`, and its form is simple enough to match whole.
pub fn is_reading_pragma(skeleton: &str) -> bool {
    PRAGMA.captures(skeleton).is_some_and(|parts| {
        let name = parts[1].to_ascii_lowercase();
        has(PRAGMAS, &name) || (has(SETTINGS, &name) && parts.get(2).is_none())
    })
}

/// SQLite runs a pragma for the table `pragma_NAME`, and `pragma_optimize` writes. A string can name a table there,
/// so this looks at the whole text.
pub fn has_unknown_pragma_table(sql: &str) -> bool {
    sql.to_ascii_lowercase()
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .any(|word| word.strip_prefix("pragma_").is_some_and(|name| !has(PRAGMAS, name) && !has(SETTINGS, name)))
}

fn has(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}
