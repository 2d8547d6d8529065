package config

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// bookkeepingSuffix turns the name of the tables' schema into that of the bookkeeping schema.
const bookkeepingSuffix = "_indexerd"

func (c *Config) settleDatabase() error {
	d, at := &c.Database, c.At.Get("database")
	urlAt := at.Get("url")
	if d.URL == "" {
		d.URL, urlAt = getenv("DATABASE_URL"), Section{key: "DATABASE_URL"}
	}
	err := cmp.Or(checkConnectionString(urlAt, d.URL), checkConnectionString(c.At.Get("graphql").Get("database_url"), c.GraphQL.DatabaseURL))
	if err != nil {
		return err
	}
	if d.Schema == "" || strings.HasPrefix(d.Schema, "pg_") || strings.HasSuffix(d.Schema, bookkeepingSuffix) {
		return at.Get("schema").Errorf("must be a name that neither starts with pg_ nor ends in %s", bookkeepingSuffix)
	}
	return checkLength(at.Get("schema"), d.Schema, maxNameBytes-len(bookkeepingSuffix))
}

// checkConnectionString accepts an empty one, and does not quote the text, which may hold a password.
func checkConnectionString(at Section, text string) error {
	if text != "" && !isConnectionString(text) {
		return at.Errorf("must look like postgres://user:password@host:5432/database, with any of # / ? %% in the password percent-encoded")
	}
	return nil
}

func isConnectionString(text string) bool {
	if strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://") {
		_, err := url.Parse(text)
		return err == nil
	}
	keyword, _, found := strings.Cut(text, "=")
	return found && identifier.MatchString(strings.TrimSpace(keyword))
}

func (c *Config) settleListen() error {
	l, at := &c.Listen, c.At.Get("listen")
	l.TLS = TLS{Cert: at.Get("tls").Get("cert").Path(), Key: at.Get("tls").Get("key").Path()}
	users := map[string]string{}
	for _, listener := range []struct {
		key     string
		address *string
	}{{"http", &l.HTTP}, {"grpc", &l.GRPC}, {"graphql", &l.GraphQL}} {
		address, at, err := listenAddress(at.Get(listener.key), *listener.address, "INDEXERD_LISTEN_"+strings.ToUpper(listener.key))
		if err != nil {
			return err
		}
		if other := users[address]; other != "" && address != "" && !strings.HasSuffix(address, ":0") {
			return at.Errorf("the %s listener has the address %s too; give each its own port", other, address)
		}
		*listener.address, users[address] = address, listener.key
	}
	return nil
}

// listenAddress lets a variable move a listener, but not open one that the file turns off.
func listenAddress(at Section, address, variable string) (string, Section, error) {
	if override := getenv(variable); override != "" && !isOff(address) {
		address, at = override, Section{key: variable}
	}
	if isOff(address) {
		return "", at, nil
	}
	if isPort(address) {
		address = "127.0.0.1:" + address
	}
	if _, port, err := net.SplitHostPort(address); err != nil || !isPort(port) {
		return "", at, at.Errorf("must be an address such as 127.0.0.1:8080, or off, not %q", address)
	}
	return address, at, nil
}

func isOff(text string) bool {
	on, isBoolean := booleans[strings.ToLower(text)]
	return isBoolean && !on
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

// settleSupervisor lets the default of one backoff give way to the other.
func (c *Config) settleSupervisor() error {
	s, at := &c.Supervisor, c.At.Get("supervisor")
	switch {
	case s.InitialBackoff <= s.MaxBackoff:
	case !at.Get("initial_backoff").Present():
		s.InitialBackoff = s.MaxBackoff
	case !at.Get("max_backoff").Present():
		s.MaxBackoff = s.InitialBackoff
	default:
		return at.Get("max_backoff").Errorf("must be at least initial_backoff, which is %s", s.InitialBackoff)
	}
	return nil
}

// followable lists the tables that have a write log, and that webhooks and sinks may therefore name.
func (c *Config) followable() []string {
	return slices.Concat(namesOf(c.Streams), namesOf(c.Rollups), namesOf(c.ProjectionTables()))
}

func (c *Config) checkWebhooks() error {
	names := namespace{}
	return each(c.Webhooks, func(w *Webhook) error {
		var err error
		followable := c.followable()
		if !slices.Contains(followable, w.Stream) {
			err = w.At.Get("stream").Errorf("there is no stream %q; %s", w.Stream, Suggest(w.Stream, followable))
		}
		return cmp.Or(checkLabel(w.Entry), names.claim(w.At, w.Name), err, checkWebURL(w.At.Get("url")))
	})
}

// checkWebURL does not quote the URL, which may hold a key.
func checkWebURL(at Section) error {
	if u, err := url.Parse(at.Text()); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return at.Errorf("must be a URL that starts with https:// or http://")
	}
	return nil
}
