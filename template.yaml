AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: paylatch receives payment webhooks and has a shop fulfil each paid order once.

Parameters:
  ConfigFile:
    Description: The file in config/ that the functions read.
    Type: String
    Default: paylatch.toml
    AllowedPattern: '[A-Za-z0-9_.-]+\.toml'
    ConstraintDescription: must name a .toml file in config/
  SecretsPrefix:
    Description: The functions may read the Parameter Store parameters under this path, and no others.
    Type: String
    Default: /paylatch/
    AllowedPattern: '(/[A-Za-z0-9_.-]+)+/'
    ConstraintDescription: must be a path that starts and ends with a slash, such as /paylatch/
  Architecture:
    Description: Give the same value to sam build and to sam deploy.
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  WorkerConcurrency:
    Description: The most workers that run at once.
    Type: Number
    Default: 2
    MinValue: 2
    MaxValue: 1000
  ThrottleRate:
    Description: Requests per second that each route accepts. The rest get 429.
    Type: Number
    Default: 100
    MinValue: 1
  ThrottleBurst:
    Description: Requests that each route accepts in a burst.
    Type: Number
    Default: 200
    MinValue: 1
  LogRetentionDays:
    Description: How long logs are kept.
    Type: Number
    Default: 90
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  FulfillFunctionArn:
    Description: If [fulfill] is a lambda target, the same ARN. Grants lambda:InvokeFunction on it.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:lambda:[a-z0-9-]+:\d{12}:function:[\w-]+(:[\w$-]+)?)?'
    ConstraintDescription: must be empty or the ARN of one function
  FulfillQueueArn:
    Description: If [fulfill] is a queue target, the queue's ARN. Grants sqs:SendMessage on it.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:sqs:[a-z0-9-]+:\d{12}:[\w-]+(\.fifo)?)?'
    ConstraintDescription: must be empty or the ARN, not the URL, of one queue
  NotifyFunctionArn:
    Description: If [notify] is a lambda target, the same ARN. Grants lambda:InvokeFunction on it.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:lambda:[a-z0-9-]+:\d{12}:function:[\w-]+(:[\w$-]+)?)?'
    ConstraintDescription: must be empty or the ARN of one function
  NotifyQueueArn:
    Description: If [notify] is a queue target, the queue's ARN. Grants sqs:SendMessage on it.
    Type: String
    Default: ""
    AllowedPattern: '(arn:[a-z-]+:sqs:[a-z0-9-]+:\d{12}:[\w-]+(\.fifo)?)?'
    ConstraintDescription: must be empty or the ARN, not the URL, of one queue

Conditions:
  FulfillsByFunction: !Not [!Equals [!Ref FulfillFunctionArn, ""]]
  FulfillsByQueue: !Not [!Equals [!Ref FulfillQueueArn, ""]]
  NotifiesByFunction: !Not [!Equals [!Ref NotifyFunctionArn, ""]]
  NotifiesByQueue: !Not [!Equals [!Ref NotifyQueueArn, ""]]
  HasAwsTarget: !Or
    - !Condition FulfillsByFunction
    - !Condition FulfillsByQueue
    - !Condition NotifiesByFunction
    - !Condition NotifiesByQueue
  Never: !Equals [!Ref AWS::StackName, ""]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    MemorySize: 128
    Layers: [!Ref Config]
    LoggingConfig:
      LogGroup: !Ref Logs
    Environment:
      Variables:
        PAYLATCH_CONFIG: !Sub /opt/${ConfigFile}
        PAYLATCH_TABLE: !Ref Table
        # Never set on AWS. `sam local invoke --env-vars` can override only what is declared.
        AWS_ENDPOINT_URL: !If [Never, "", !Ref AWS::NoValue]

Resources:
  Config:
    Type: AWS::Serverless::LayerVersion
    Properties:
      LayerName: !Sub ${AWS::StackName}-config
      ContentUri: config
      RetentionPolicy: Delete

  # Order records are the only guard against a second fulfilment, so the table outlives the stack.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      DeletionProtectionEnabled: true
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: due_lane, AttributeType: S}
        - {AttributeName: due_at, AttributeType: "N"}
        - {AttributeName: list_name, AttributeType: S}
        - {AttributeName: list_at, AttributeType: "N"}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: due
          KeySchema:
            - {AttributeName: due_lane, KeyType: HASH}
            - {AttributeName: due_at, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: list
          KeySchema:
            - {AttributeName: list_name, KeyType: HASH}
            - {AttributeName: list_at, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 540 # six times the worker's timeout
      MessageRetentionPeriod: 345600
      SqsManagedSseEnabled: true
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt DeadLetters.Arn
        maxReceiveCount: 5

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 1209600 # longer than the queue's: a message keeps its age when it moves
      SqsManagedSseEnabled: true

  # One group for all functions, so that one query follows an event from receipt to fulfilment.
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Gateway:
    Type: AWS::Serverless::HttpApi
    Properties:
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref ThrottleRate
        ThrottlingBurstLimit: !Ref ThrottleBurst

  Ingest:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: ingest}
    Properties:
      Description: Verifies a webhook and stores it.
      CodeUri: functions
      Timeout: 10
      Role: !GetAtt IngestRole.Arn
      Environment:
        Variables:
          PAYLATCH_QUEUE_URL: !Ref Queue
      Events:
        Webhook:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: POST, Path: "/webhooks/{source}"}
        Challenge:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: GET, Path: "/webhooks/{source}"}

  Worker:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: worker}
    Properties:
      Description: Applies stored events to orders and calls the shop.
      CodeUri: functions
      Timeout: 90
      Role: !GetAtt WorkerRole.Arn
      Events:
        Work:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 10
            # Without it, Lambda deletes the messages that the worker reports as failed.
            FunctionResponseTypes: [ReportBatchItemFailures]
            # Reserved concurrency would dead-letter healthy messages, and fails in a new account.
            ScalingConfig:
              MaximumConcurrency: !Ref WorkerConcurrency

  Reconcile:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: reconcile}
    Properties:
      Description: Resumes unfinished work and finds payments whose webhook never came.
      CodeUri: functions
      Timeout: 90
      Role: !GetAtt ReconcileRole.Arn
      Environment:
        Variables:
          PAYLATCH_QUEUE_URL: !Ref Queue
      # The next run is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  Api:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: api}
    Properties:
      Description: Serves the orders API.
      CodeUri: functions
      Timeout: 15
      Role: !GetAtt ApiRole.Arn
      Environment:
        Variables:
          PAYLATCH_QUEUE_URL: !Ref Queue
      Events:
        Register:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: PUT, Path: "/orders/{proxy+}"}
        Read:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: GET, Path: "/orders/{proxy+}"}
        Cancel:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: POST, Path: "/orders/{proxy+}"}
        Bind:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: PUT, Path: "/accounts/{proxy+}"}
        ReadAccount:
          Type: HttpApi
          Properties: {ApiId: !Ref Gateway, Method: GET, Path: "/accounts/{proxy+}"}

  # The roles are written out because the ones SAM makes may use every log group and every queue.
  CommonAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [logs:CreateLogStream, logs:PutLogEvents]
            Resource: !GetAtt Logs.Arn
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: [ssm:GetParameter]
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}*

  # Both the worker and the reconciler's sweep call the shop.
  TargetAccess:
    Type: AWS::IAM::Policy
    Condition: HasAwsTarget
    Properties:
      PolicyName: targets
      Roles: [!Ref WorkerRole, !Ref ReconcileRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - !If
            - FulfillsByFunction
            - {Effect: Allow, Action: [lambda:InvokeFunction], Resource: !Ref FulfillFunctionArn}
            - !Ref AWS::NoValue
          - !If
            - FulfillsByQueue
            - {Effect: Allow, Action: [sqs:SendMessage], Resource: !Ref FulfillQueueArn}
            - !Ref AWS::NoValue
          - !If
            - NotifiesByFunction
            - {Effect: Allow, Action: [lambda:InvokeFunction], Resource: !Ref NotifyFunctionArn}
            - !Ref AWS::NoValue
          - !If
            - NotifiesByQueue
            - {Effect: Allow, Action: [sqs:SendMessage], Resource: !Ref NotifyQueueArn}
            - !Ref AWS::NoValue

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn
              - Effect: Deny
                Action: [ssm:GetParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}outbound/*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}api/*

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt Queue.Arn

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess]
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: [dynamodb:Query]
                Resource:
                  - !Sub ${Table.Arn}/index/due
                  - !Sub ${Table.Arn}/index/list

  ApiRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: sts:AssumeRole, Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: [!Ref CommonAccess]
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [sqs:SendMessage]
                Resource: !GetAtt Queue.Arn
              - Effect: Deny
                Action: [ssm:GetParameter]
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter${SecretsPrefix}outbound/*

Outputs:
  WebhookUrl:
    Description: Give this to the provider, with the source's name added at the end.
    Value: !Sub https://${Gateway}.execute-api.${AWS::Region}.${AWS::URLSuffix}/webhooks/
  OrdersUrl:
    Description: The orders API. Add the order's id at the end.
    Value: !Sub https://${Gateway}.execute-api.${AWS::Region}.${AWS::URLSuffix}/orders/
  TableName:
    Description: The table of events, payments and orders. It stays when the stack is deleted.
    Value: !Ref Table
  QueueUrl:
    Description: The queue that wakes the worker.
    Value: !Ref Queue
  DeadLettersUrl:
    Description: Messages that failed five times. Their work is still in the table, and is retried.
    Value: !Ref DeadLetters
  LogGroup:
    Description: The logs of all four functions.
    Value: !Ref Logs
