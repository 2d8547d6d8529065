package rowjson

// SQL returns an expression whose to_json is the spelling of expr. typeName is the name in pg_type, such as int8 or _text.
func SQL(typeName, expr string) string {
	switch typeName {
	case "int8", "numeric":
		return expr + "::text"
	case "_int8", "_numeric":
		return expr + "::text[]"
	case "bytea":
		return "('0x' || encode(" + expr + ", 'hex'))"
	case "_bytea": // going through text keeps the array's dimensions
		return "replace(to_json(" + expr + `)::text, E'\\\\x', '0x')::json`
	}
	return expr
}
