package graphql

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func TestOrigins(t *testing.T) {
	a := tokenAPI(t, "")
	a.url += "?query=" + url.QueryEscape("{__typename}")
	const listed, public = "graphql: {origins: [https://App.example/]}", "listen: {graphql: '0.0.0.0:4000'}"
	for _, c := range []struct {
		yaml, host, origin string
		allowed            bool
	}{
		{"", "site.example:4000", "", false}, // a page that has pointed its domain at loopback
		{"", "site.example:4000", "http://site.example:4000", false},
		{"", "localhost:4000", "https://other.example", false},
		{"", "localhost:4000", "http://localhost.other.example", false},
		{"", "localhost:4000", "http://127.0.0.1.other.example", false},
		{"", "localhost:4000", "http://192.168.1.2:3000", false},
		{"", "localhost:4000", "null", false},
		{"", "localhost:4000", "", true},
		{"", "127.0.0.1:4000", "http://localhost:5173", true},
		{"", "[::1]:4000", "https://[::1]", true},
		{"", "LocalHost:4000", "http://app.localhost:3000", true},
		{listed, "localhost:4000", "https://app.example", true},
		{listed, "localhost:4000", "http://app.example", false},
		{listed, "localhost:4000", "http://localhost:3000", true},
		{listed, "api.example", "https://app.example", true}, // behind a proxy
		{listed, "app.example", "", true},
		{listed, "api.example", "", false},
		{public, "api.example", "", true},
		{public, "api.example", "https://api.example", true},
		{public, "api.example", "https://other.example", false},
		{"graphql: {origins: '*'}", "site.example", "https://other.example", true},
	} {
		a.server.Apply(parse(t, tokenYAML+c.yaml))
		for _, how := range [][]string{{http.MethodGet}, {http.MethodPost}, {http.MethodOptions}, {http.MethodGet, "Upgrade", "websocket"}} {
			status, header, _ := a.send(how[0], payload("{__typename}", ""), append(how[1:], "Host", c.host, "Origin", c.origin)...)
			shared := header.Get("Access-Control-Allow-Origin") != ""
			foreign := c.origin != "" && !strings.HasSuffix(c.origin, c.host)
			if (status != http.StatusForbidden) != c.allowed || foreign && shared != c.allowed {
				t.Errorf("%v with %+v: status %d, %v", how, c, status, header)
			}
		}
	}
	a.expectLog(`add \"http://site.example:4000\" to graphql.origins`)
	a.expectLog(`add \"https://other.example\" to graphql.origins`)

	_, header, _ := a.send(http.MethodOptions, "", "Origin", "https://app.example", "Access-Control-Request-Headers", "content-type")
	if header.Get("Access-Control-Allow-Headers") != "content-type" {
		t.Errorf("preflight: %v", header)
	}
}
