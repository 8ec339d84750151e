/*
 * The defaults of 0.1.0 and 0.2.0 that stored calls keep: the function, the argument, and its value
 * in SQL and in C. Each takes the place of a NULL. The library passes the C value while the catalog
 * is of those releases, and the update's wrappers pass the SQL value from then on. A value may use
 * the other arguments: by name in SQL, and through `arguments` in C, where it is a NullableDatum.
 * make needs each row on one line.
 */
/* clang-format off */
OLD_DEFAULT("sdtw_agg_transition", "normalization", "'zscore'", text_if(true, "zscore"))
OLD_DEFAULT("sdtw_match", "normalization", "'zscore'", text_if(true, "zscore"))
OLD_DEFAULT("sdtw_search", "normalization", "'zscore'", text_if(true, "zscore"))
OLD_DEFAULT("sdtw_search_batch", "normalization", "'zscore'", text_if(true, "zscore"))
OLD_DEFAULT("sdtw_search_samples", "normalization", "'zscore'", text_if(true, "zscore"))
OLD_DEFAULT("sdtw_svg", "normalization", "'zscore'", text_if(true, "zscore"))
OLD_DEFAULT("dtw_search", "k", "CASE WHEN max_distance IS NULL THEN 10 END", ten_unless_bounded(arguments))
OLD_DEFAULT("sdtw_search", "k", "CASE WHEN max_distance IS NULL AND per_row IS NULL THEN 10 END", ten_unless_bounded(arguments))
OLD_DEFAULT("sdtw_search_samples", "k", "CASE WHEN max_distance IS NULL AND per_row IS NULL THEN 10 END", ten_unless_bounded(arguments))
OLD_DEFAULT("dtw_discords", "max_gap", "CASE WHEN time_column IS NOT NULL AND step IS NULL THEN 'infinity' END", text_if(is_by_row(arguments), "infinity"))
OLD_DEFAULT("dtw_motifs", "max_gap", "CASE WHEN time_column IS NOT NULL AND step IS NULL THEN 'infinity' END", text_if(is_by_row(arguments), "infinity"))
OLD_DEFAULT("sdtw_search_samples", "max_gap", "CASE WHEN time_column IS NOT NULL AND step IS NULL THEN 'infinity' END", text_if(is_by_row(arguments), "infinity"))
OLD_DEFAULT("sdtw_watch", "max_gap", "CASE WHEN time_column IS NOT NULL AND step IS NULL THEN 'infinity' END", text_if(is_by_row(arguments), "infinity"))
OLD_DEFAULT("dtw_discords", "normalization", "'window'", text_if(true, "window"))
OLD_DEFAULT("dtw_motifs", "exclusion", "(length + 3) / 4", quarter_of_length(arguments))
OLD_DEFAULT("series_to_bytes", "interleaved", "false", (NullableDatum){BoolGetDatum(false)})
OLD_DEFAULT("dtw_discords", "origin", "CASE WHEN step IS NOT NULL THEN '0' END", text_if(has_argument(arguments, ARGUMENT_STEP), "0"))
OLD_DEFAULT("dtw_motifs", "origin", "CASE WHEN step IS NOT NULL THEN '0' END", text_if(has_argument(arguments, ARGUMENT_STEP), "0"))
OLD_DEFAULT("sdtw_search_samples", "origin", "CASE WHEN step IS NOT NULL THEN '0' END", text_if(has_argument(arguments, ARGUMENT_STEP), "0"))
OLD_DEFAULT("sdtw_watch", "origin", "CASE WHEN step IS NOT NULL THEN '0' END", text_if(has_argument(arguments, ARGUMENT_STEP), "0"))
