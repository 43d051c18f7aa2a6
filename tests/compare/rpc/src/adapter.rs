//! tarpc's clients and services over a node's calls, with their deadlines and cancellation.

use serde::{Serialize, de::DeserializeOwned};
use tarpc::client::{RpcError, stub::Stub};
use tarpc::{RequestName, ServerError, context::Context, server::Serve};

pub struct Remote<Q, R>(pub sctp_btl_async::Peer, pub std::marker::PhantomData<fn(Q) -> R>);

impl<Q: RequestName + Serialize, R: DeserializeOwned> Stub for Remote<Q, R> {
    type Req = Q;
    type Resp = R;

    async fn call(&self, context: Context, request: Q) -> Result<R, RpcError> {
        let call = async {
            let request = bincode::serialize(&(context, request))?;
            Ok(bincode::deserialize::<Result<R, ServerError>>(&self.0.call(request).await?)?)
        };
        let reply = tokio::time::timeout_at(context.deadline.into(), call).await;
        Ok(reply.or(Err(RpcError::DeadlineExceeded))?.map_err(RpcError::Send)??)
    }
}

pub async fn answer<S>(call: sctp_btl_async::Call, service: S) -> anyhow::Result<()>
where
    S: Serve<Req: DeserializeOwned, Resp: Serialize>,
{
    let (context, request) = bincode::deserialize(call.data())?;
    let reply = call.unless_cancelled(service.serve(context, request)).await?;
    Ok(call.reply(bincode::serialize(&reply)?).await?)
}
