package grpcapi

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-gateway/berth/proxy/internal/h2"
)

// router leads each call to its method, as a metered one. Services register with it as with a grpc.Server.
type router struct {
	server   *server
	methods  map[string]func(*h2.Stream) error // by path
	services map[string]grpc.ServiceInfo
}

func newRouter(s *server) *router {
	return &router{s, map[string]func(*h2.Stream) error{}, map[string]grpc.ServiceInfo{}}
}

// RegisterService implements grpc.ServiceRegistrar.
func (r *router) RegisterService(desc *grpc.ServiceDesc, impl any) {
	add := func(method grpc.StreamDesc) {
		r.methods["/"+desc.ServiceName+"/"+method.StreamName] = r.server.meter(desc.ServiceName, impl, method)
	}
	for _, method := range desc.Methods {
		add(asStream(method))
	}
	for _, method := range desc.Streams {
		add(method)
	}
	r.services[desc.ServiceName] = grpc.ServiceInfo{}
}

// GetServiceInfo gives reflection the services' names, which is all that it asks of a server.
func (r *router) GetServiceInfo() map[string]grpc.ServiceInfo { return r.services }

func (r *router) handle(stream *h2.Stream) error {
	path := stream.Field(":path")
	if method := r.methods[path]; method != nil {
		return method(stream)
	}
	return status.Errorf(codes.Unimplemented, "unknown method %.200q; reflection lists those of this server", path)
}

func asStream(method grpc.MethodDesc) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: method.MethodName, Handler: func(impl any, stream grpc.ServerStream) error {
		reply, err := method.Handler(impl, stream.Context(), stream.RecvMsg, nil)
		if err != nil {
			return err
		}
		return stream.SendMsg(reply)
	}}
}
