package table

import "github.com/indexerd/indexerd/internal/value"

// NeverNull lists the columns that have a value in every row. Only the required ones are NOT NULL in PostgreSQL.
func (p *Plan) NeverNull() []string {
	var names []string
	for _, c := range p.Columns {
		path, err := value.ParsePath(c.Path)
		inEveryRecord := c.Path != "" && err == nil && p.shape.AlwaysHas(path)
		if c.Required || c.Default != nil || inEveryRecord || c.Name == Tx && p.alwaysTx {
			names = append(names, c.Name)
		}
	}
	return names
}
