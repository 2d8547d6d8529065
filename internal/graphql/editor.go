package graphql

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html"
	"net/http"
	"strings"
)

// The editor is one page with its script and style inside, so it needs no other path, and no network.
var (
	//go:embed editor/index.html
	editorHTML string
	//go:embed editor/editor.js
	editorScript string
	//go:embed editor/style.css
	editorStyle string
)

// serveEditor offers a query that works. The page prefers one that its address gives.
func (s *Server) serveEditor(w http.ResponseWriter, r *http.Request) {
	query := "{ _meta { stream checkpoint_height head_height } }"
	examples, _ := s.Examples(r.Context()) // running the query will tell of an outage
	for _, stream := range s.engine.config.Load().Streams {
		if example, served := examples[stream.Name]; served {
			query = example
			break
		}
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy",
		"default-src 'self'; img-src data:; base-uri 'none'; script-src "+inlineSource(editorScript)+"; style-src "+inlineSource(editorStyle))
	// A template would make the linker keep every method of every type, which is an eighth of the program.
	page := strings.NewReplacer("STYLE", editorStyle, "SCRIPT", editorScript, "QUERY", html.EscapeString(query))
	_, _ = page.WriteString(w, editorHTML) // the client may have left
}

// inlineSource names a script or style to a content security policy.
func inlineSource(text string) string {
	digest := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}
