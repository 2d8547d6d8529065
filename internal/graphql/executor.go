package graphql

import (
	"context"
	"fmt"

	gqlgen "github.com/99designs/gqlgen/graphql"
	"github.com/99designs/gqlgen/graphql/handler/transport"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

// An executor stands behind gqlgen's transports. gqlgen's own is tied to one schema,
// which an open websocket may outlive, and reads numbers as floats.
type executor struct {
	engine *engine
	hub    *hub
	outbox outbox
}

// prepared travels from CreateOperationContext to DispatchOperation.
type prepared struct {
	request   request
	statement *statement
}

const preparedKey = "prepared"

func (x executor) CreateOperationContext(ctx context.Context, params *gqlgen.RawParams) (*gqlgen.OperationContext, gqlerror.List) {
	r := newRequest(params.Query, params.OperationName, params.Variables)
	st, errs := x.engine.prepare(ctx, r)
	if errs != nil {
		return &gqlgen.OperationContext{}, errs
	}
	return &gqlgen.OperationContext{
		// The GET transport looks here to allow only queries.
		Doc:         &ast.QueryDocument{Operations: ast.OperationList{{Operation: st.operation}}},
		Extensions:  map[string]any{preparedKey: prepared{r, st}},
		RecoverFunc: gqlgen.DefaultRecover,
	}, nil
}

func (x executor) DispatchOperation(ctx context.Context, op *gqlgen.OperationContext) (gqlgen.ResponseHandler, context.Context) {
	p := op.Extensions[preparedKey].(prepared)
	// Over plain HTTP, a subscription has one answer like a query.
	if p.statement.operation != ast.Subscription || ctx.Value(socketKey{}) == nil {
		return gqlgen.OneShot(x.outbox.admit(ctx, x.engine.answer(ctx, p.request, p.statement))), ctx
	}
	next, errs := x.hub.subscribe(ctx, p.request, p.statement)
	if errs != nil {
		transport.AddSubscriptionError(ctx, errs[0])
		return gqlgen.OneShot(nil), ctx
	}
	return x.outbox.pace(next), ctx
}

func (executor) DispatchError(_ context.Context, errs gqlerror.List) *gqlgen.Response {
	for _, err := range errs {
		err.Message = fmt.Sprintf("%.1000s", err.Message) // some quote the whole request
	}
	return &gqlgen.Response{Errors: errs}
}
