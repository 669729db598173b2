//! A push parser: it takes a file in pieces of any size, and never holds a large tensor twice.

use crate::wire::{Field, Kind, Message, Rule, split_varint};
use crate::{
    Data, Dtype, Fault, Graph, ReadError, SMALL_BYTES, canonical, decode, limits, resolve,
};

/// Somewhere else for a tensor's bytes to go, such as a GPU.
pub trait Store {
    type Error: From<ReadError>;

    /// Returns a number for the tensor, or `None` to leave it with the reader.
    fn open(&mut self, dtype: Dtype, byte_len: usize) -> Result<Option<usize>, Self::Error>;

    fn write(&mut self, number: usize, bytes: &[u8]) -> Result<(), Self::Error>;
}

/// The store that takes nothing.
pub struct KeepAll;

impl Store for KeepAll {
    type Error = ReadError;

    fn open(&mut self, _: Dtype, _: usize) -> Result<Option<usize>, ReadError> {
        Ok(None)
    }

    fn write(&mut self, _: usize, _: &[u8]) -> Result<(), ReadError> {
        Ok(())
    }
}

/// The store that takes all large tensors, and forgets them.
pub struct DropWeights;

impl Store for DropWeights {
    type Error = ReadError;

    fn open(&mut self, _: Dtype, byte_len: usize) -> Result<Option<usize>, ReadError> {
        Ok((byte_len > SMALL_BYTES).then_some(0))
    }

    fn write(&mut self, _: usize, _: &[u8]) -> Result<(), ReadError> {
        Ok(())
    }
}

fn reserve(len: u64) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(len as usize)
        .map_err(|_| no_room(len))?;
    Ok(bytes)
}

fn no_room(len: u64) -> ReadError {
    ReadError::new(
        Fault::OutOfMemory,
        format!("there is no room for {len} more bytes"),
    )
}

impl Data {
    pub(crate) fn open<S: Store>(
        store: &mut S,
        dtype: Dtype,
        len: usize,
    ) -> Result<Self, S::Error> {
        Ok(match store.open(dtype, len)? {
            Some(number) => Self::Stored(number),
            None => Self::Bytes(reserve(len as u64)?),
        })
    }

    pub(crate) fn write<S: Store>(&mut self, store: &mut S, piece: &[u8]) -> Result<(), S::Error> {
        match self {
            Self::Stored(number) => store.write(*number, piece)?,
            Self::Bytes(bytes) => bytes.extend_from_slice(piece),
            Self::External { .. } => unreachable!("only opened data is written to"),
        }
        Ok(())
    }
}

/// A message that is still being read.
struct Frame {
    kind: Kind,
    number: u32,
    end: u64,
    message: Message,
}

/// A field whose bytes are still coming. `field` is `None` when they are skipped.
struct Open {
    number: u32,
    end: u64,
    field: Option<Field>,
}

/// The first bytes of a file, which tell what it is when it is not what was asked for.
#[derive(Default)]
pub(crate) struct Head(pub Vec<u8>);

impl Head {
    const LEN: usize = 256;

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), ReadError> {
        if self.0.len() == Self::LEN {
            return Ok(());
        }
        self.0.extend(chunk.iter().take(Self::LEN - self.0.len()));
        ReadError::sniff(&self.0).map_or(Ok(()), Err)
    }
}

pub struct Reader {
    head: Head,
    /// The bytes so far of a field's tag, and of its length or value.
    header: Vec<u8>,
    open: Option<Open>,
    frames: Vec<Frame>,
    position: u64,
    structure: u64,
}

impl Default for Reader {
    fn default() -> Self {
        let model = Frame {
            kind: Kind::Model,
            number: 0,
            end: u64::MAX,
            message: Message::default(),
        };
        Self {
            head: Head::default(),
            header: Vec::new(),
            open: None,
            frames: vec![model],
            position: 0,
            structure: 0,
        }
    }
}

impl Reader {
    /// Reads a file that is already in memory.
    pub fn read(bytes: &[u8]) -> Result<Graph, ReadError> {
        let mut reader = Self::default();
        reader.push(bytes, &mut KeepAll)?;
        reader.finish()
    }

    pub fn push<S: Store>(&mut self, mut chunk: &[u8], store: &mut S) -> Result<(), S::Error> {
        self.head.push(chunk)?;
        while let Some(&byte) = chunk.first() {
            let taken = self
                .open
                .as_ref()
                .map_or(1, |open| (open.end - self.position).min(chunk.len() as u64));
            let piece;
            (piece, chunk) = chunk.split_at(taken as usize);
            self.position += taken;
            match self.open.as_mut().map(|open| &mut open.field) {
                Some(Some(Field::Payload(data))) => data.write(store, piece)?,
                Some(Some(Field::Bytes(bytes))) => bytes.extend_from_slice(piece),
                Some(_) => {}
                None => {
                    self.header.push(byte);
                    if let Some((dtype, len)) =
                        self.start_field().map_err(|error| self.explain(error))?
                    {
                        let open = self.open.as_mut().expect("a payload is an open field");
                        open.field = Some(Field::Payload(Data::open(store, dtype, len)?));
                    }
                }
            }
            self.close_what_ended();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Graph, ReadError> {
        if self.position == 0 {
            return Err(ReadError::new(Fault::Empty, ""));
        }
        let truncated =
            |detail: String| Err(self.explain(ReadError::new(Fault::Truncated, detail)));
        if let Some(end) = self
            .frames
            .get(1)
            .map(|frame| frame.end)
            .or(self.open.as_ref().map(|open| open.end))
        {
            return truncated(format!(
                "it ends after {} bytes of at least {end}",
                self.position
            ));
        }
        let model = &self.frames[0].message;
        if !self.header.is_empty() || model.message(7).is_none() || model.message(8).is_none() {
            return truncated(format!(
                "it ends after {} bytes, without a graph or its opsets",
                self.position
            ));
        }
        canonical::order(resolve::resolve(decode::model(
            self.frames.swap_remove(0).message,
        )?)?)
    }

    fn explain(&self, error: ReadError) -> ReadError {
        ReadError::other_format(&self.head.0).unwrap_or(error)
    }

    fn top(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the model's frame stays")
    }

    /// Acts on `header` if it is complete. Returns the type and length of tensor data that starts here.
    fn start_field(&mut self) -> Result<Option<(Dtype, usize)>, ReadError> {
        let position = self.position;
        let invalid = |what: &str| Err(ReadError::malformed(format!("{what} at byte {position}")));
        if position > self.top().end {
            return invalid("a field runs past the message that holds it");
        }
        let Some((tag, rest)) = split_varint(&self.header)? else {
            return Ok(None);
        };
        let (number, encoding) = (u32::try_from(tag >> 3).unwrap_or(0), tag & 7);
        let value = match encoding {
            _ if number == 0 => return invalid("there is no protobuf field"),
            0 | 2 => match split_varint(rest)? {
                Some((value, _)) => value,
                None => return Ok(None),
            },
            1 => 8,
            5 => 4,
            _ => return invalid("there is no protobuf field"),
        };
        let rule = self.top().kind.rule(number);
        if rule == Rule::NumberList && encoding == 0 {
            return self.join_integer(number).map(|()| None);
        }
        self.header.clear();
        if !matches!(rule, Rule::Skip | Rule::NumberList | Rule::StringList) {
            self.count_structure(size_of::<(u32, Field)>() as u64)?;
        }
        if encoding == 0 {
            if !matches!(rule, Rule::Skip | Rule::StringList) {
                self.top().message.0.push((number, Field::Varint(value)));
            }
            return Ok(None);
        }

        let end = position.saturating_add(value);
        if end > self.top().end {
            return invalid("a field runs past the message that holds it");
        }
        if end > limits::FILE_BYTES || value > limits::TENSOR_BYTES {
            return Err(ReadError::new(
                Fault::Limit,
                "an .onnx file holds at most 2 GiB; use external data",
            ));
        }
        let mut payload = None;
        let field = match rule {
            Rule::Nest(_) if self.frames.len() > 3 * limits::NESTING + 8 => {
                return Err(resolve::too_deep());
            }
            Rule::Nest(kind) => {
                self.frames.push(Frame {
                    kind,
                    number,
                    end,
                    message: Message::default(),
                });
                return Ok(None);
            }
            Rule::Skip => None,
            Rule::Keep => Some(Field::Bytes(
                self.count_structure(value).and_then(|()| reserve(value))?,
            )),
            Rule::NumberList => Some(Field::Bytes(self.resume_list(number, value)?)),
            Rule::StringList => {
                let mut list = self.resume_list(number, value + size_of::<String>() as u64)?;
                list.extend_from_slice(&(value as u32).to_le_bytes());
                Some(Field::Bytes(list))
            }
            Rule::Payload | Rule::Numbers => {
                // Writers put the type and shape first. Where one did not, the bytes wait until the tensor ends.
                let declared = decode::tensor_type(&self.top().message)
                    .ok()
                    .filter(|_| rule == Rule::Payload);
                payload = declared
                    .filter(|(_, _, len)| *len as u64 == value)
                    .map(|(dtype, _, len)| (dtype, len));
                if payload.is_some() {
                    None
                } else {
                    Some(Field::Bytes(reserve(value)?))
                }
            }
        };
        self.open = Some(Open { number, end, field });
        Ok(payload)
    }

    /// The list with this number so far, with room for an item that takes `size` bytes once it is decoded.
    fn resume_list(&mut self, number: u32, size: u64) -> Result<Vec<u8>, ReadError> {
        let mut list = self.top().message.take_list(number);
        let overhead = if list.is_empty() {
            size_of::<(u32, Field)>()
        } else {
            0
        };
        self.count_structure(size + overhead as u64)?;
        list.try_reserve(size as usize).map_err(|_| no_room(size))?;
        Ok(list)
    }

    /// Moves the varint that follows the tag in `header` to its list.
    fn join_integer(&mut self, number: u32) -> Result<(), ReadError> {
        let mut list = self.resume_list(number, size_of::<i64>() as u64)?;
        if let Some((_, varint)) = split_varint(&self.header)? {
            list.extend_from_slice(varint);
        }
        self.header.clear();
        self.top().message.0.push((number, Field::Bytes(list)));
        Ok(())
    }

    fn count_structure(&mut self, bytes: u64) -> Result<(), ReadError> {
        self.structure += bytes;
        if self.structure > limits::STRUCTURE_BYTES {
            return Err(ReadError::new(
                Fault::Limit,
                "its graph, without the weights, is larger than 256 MiB",
            ));
        }
        Ok(())
    }

    fn close_what_ended(&mut self) {
        let position = self.position;
        if let Some(Open {
            number,
            field: Some(field),
            ..
        }) = self.open.take_if(|open| open.end == position)
        {
            self.top().message.0.push((number, field));
        }
        while self.open.is_none()
            && self.header.is_empty()
            && let Some(Frame {
                number, message, ..
            }) = self.frames.pop_if(|frame| frame.end == position)
        {
            self.top().message.0.push((number, Field::Message(message)));
        }
    }
}
