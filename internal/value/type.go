package value

// A Kind classifies values and types.
type Kind uint8

// The kinds from Text to JSON are also the column types.
const (
	None Kind = iota // of a value, null; of a type, unknown
	Text
	ID // an address or hash: text that is compared byte by byte
	Integer
	Bigint
	Numeric
	Double
	Boolean
	Timestamp
	Bytes
	JSON // a document of unknown shape
	Struct
	List
)

var kindNames = [...]string{
	"null", "text", "id", "integer", "bigint", "numeric", "double", "boolean", "timestamp", "bytes", "json", "struct", "list",
}

func (k Kind) String() string { return kindNames[k] }

// ColumnTypes are the names that a config may give as a column's type.
var ColumnTypes = []string{"text", "integer", "bigint", "numeric", "double", "boolean", "timestamp", "bytes", "json"}

// KindNamed is the inverse of Kind.String.
func KindNamed(name string) (Kind, bool) {
	for k, n := range kindNames {
		if n == name {
			return Kind(k), true
		}
	}
	return None, false
}

// A Type is the shape of a value. Any value in it may be null, unless it is a field that is always there.
type Type struct {
	Kind Kind
	// Fields are a struct's members, or the elements of a list whose positions differ in type.
	Fields []Field
	// Elem is the type of each element of a list without Fields.
	Elem *Type
	// Open allows a struct members beyond Fields, of unknown type.
	Open bool
}

// A Field is a member of a struct.
type Field struct {
	Name string
	Type Type
	// Always says that the member is never null in a struct that is not.
	Always bool
}

// StructOf returns a struct type.
func StructOf(fields ...Field) Type { return Type{Kind: Struct, Fields: fields} }

// ListOf returns a list type.
func ListOf(elem Type) Type { return Type{Kind: List, Elem: &elem} }

// Member returns a field of a kind that has no parts.
func Member(name string, kind Kind) Field { return Field{Name: name, Type: Type{Kind: kind}} }

// Always returns a field that is never null.
func Always(name string, t Type) Field { return Field{Name: name, Type: t, Always: true} }

// AlwaysHas reports whether a path leads to a value in every struct of this type.
func (t Type) AlwaysHas(path Path) bool {
	if len(path) == 0 {
		return true
	}
	for _, f := range t.Fields {
		if t.Kind == Struct && f.Name == string(path[0]) {
			return f.Always && f.Type.AlwaysHas(path[1:])
		}
	}
	return false
}

// IntegerKind returns the smallest kind that holds every integer of a width.
func IntegerKind(bits int, signed bool) Kind {
	if !signed {
		bits++
	}
	switch {
	case bits <= 32:
		return Integer
	case bits <= 64:
		return Bigint
	}
	return Numeric
}

// Names returns the names of t's fields, for OfStruct.
func (t Type) Names() []string {
	names := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		names[i] = f.Name
	}
	return names
}
