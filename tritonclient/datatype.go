package tritonclient

// A Datatype is the type of a tensor's elements, as the protocol spells it.
type Datatype string

// The datatypes of the protocol.
const (
	TypeBool   Datatype = "BOOL"
	TypeUint8  Datatype = "UINT8"
	TypeUint16 Datatype = "UINT16"
	TypeUint32 Datatype = "UINT32"
	TypeUint64 Datatype = "UINT64"
	TypeInt8   Datatype = "INT8"
	TypeInt16  Datatype = "INT16"
	TypeInt32  Datatype = "INT32"
	TypeInt64  Datatype = "INT64"
	TypeFP16   Datatype = "FP16"
	TypeBF16   Datatype = "BF16"
	TypeFP32   Datatype = "FP32"
	TypeFP64   Datatype = "FP64"
	TypeBytes  Datatype = "BYTES"
)
